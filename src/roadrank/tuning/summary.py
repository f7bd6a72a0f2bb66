"""What a study found: its trials from best to worst, and the files that sum it up."""

import shutil
import tempfile
from pathlib import Path

import optuna
import yaml
from optuna.trial import FrozenTrial, TrialState

from roadrank.config.schema import SweepConfig
from roadrank.errors import UserError
from roadrank.registry.runs import Run
from roadrank.reports import sweep as charts
from roadrank.training.recipe import Recipe
from roadrank.tuning import study as studies


def auc_of(trial: FrozenTrial) -> float:
    """The first objective of a completed trial."""
    return trial.values[0]


def inference_us_of(trial: FrozenTrial) -> float:
    """The second objective, which a study has with `sweep.inference_time`."""
    return trial.values[1]


def best_first(study: optuna.Study, options: SweepConfig) -> list[FrozenTrial]:
    """The completed trials by AUC. If speed counts, those near the best AUC go by their speed."""
    trials = sorted(_completed(study), key=auc_of, reverse=True)
    if not trials:
        errors = [
            trial.user_attrs["error"] for trial in study.trials if "error" in trial.user_attrs
        ]
        cause = errors[0] if errors else "pruned"
        raise UserError(
            f"no trial of {study.study_name} completed, and the first ended with: {cause}"
        )
    if not options.inference_time:
        return trials
    lowest_auc = auc_of(trials[0]) - options.auc_tolerance
    near_best = [trial for trial in trials if auc_of(trial) >= lowest_auc]
    others = trials[len(near_best) :]
    return sorted(near_best, key=inference_us_of) + others


def write_summary(
    study: optuna.Study, recipe: Recipe, best_overrides: list[list[str]], run: Run
) -> None:
    """Writes best.yaml, history.png and importance.png to the study's folder and to its run."""
    config = {key: value for key, value in recipe.values.items() if key not in ("sweep", "gate")}
    best = yaml.safe_dump({"overrides": best_overrides, "config": config})
    auc_by_trial = {trial.number: auc_of(trial) for trial in _completed(study)}
    # The study's folder also holds its database, which does not belong on the run.
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "best.yaml").write_text(best, encoding="utf-8")
        (folder / "history.png").write_bytes(charts.history_png(auc_by_trial))
        (folder / "importance.png").write_bytes(charts.importance_png(importances(study)))
        run.log_folder(folder)
        shutil.copytree(folder, studies.folder(study.study_name), dirs_exist_ok=True)


def importances(study: optuna.Study) -> dict[str, float]:
    """Each setting's share in reaching a high AUC. Empty if the trials are too few or all alike."""
    try:
        # Optuna explains what makes the target low.
        unscaled = optuna.importance.get_param_importances(
            study, target=lambda trial: -auc_of(trial), normalize=False
        )
    except (ValueError, RuntimeError):
        return {}
    total = sum(unscaled.values())
    if total == 0:  # Optuna's own normalising would give each setting an equal share
        return {}
    return {setting: importance / total for setting, importance in unscaled.items()}


def _completed(study: optuna.Study) -> list[FrozenTrial]:
    return study.get_trials(states=[TrialState.COMPLETE])
