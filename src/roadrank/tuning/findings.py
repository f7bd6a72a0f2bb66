"""What a study found: its trials in order of merit, the best config, and plots."""

import contextlib
import shutil
import tempfile
from pathlib import Path

import optuna
import yaml
from matplotlib.figure import Figure
from optuna.trial import FrozenTrial, TrialState

from roadrank.errors import UserError
from roadrank.registry.runs import Run
from roadrank.training.recipe import Recipe
from roadrank.tuning.settings import SweepSettings


def best_first(study: optuna.Study, options: SweepSettings) -> list[FrozenTrial]:
    trials = sorted(study.get_trials(states=[TrialState.COMPLETE]), key=lambda trial: -trial.values[0])
    if not trials:
        cause = next((trial.user_attrs["error"] for trial in study.trials if "error" in trial.user_attrs), "pruned")
        raise UserError(f"no trial of {study.study_name} completed, and the first ended with: {cause}")
    if not options.inference_time:
        return trials
    close = [trial for trial in trials if trial.values[0] >= trials[0].values[0] - options.auc_tolerance]
    return sorted(close, key=lambda trial: trial.values[1]) + trials[len(close) :]


def write_findings(study: optuna.Study, folder: Path, recipe: Recipe, chosen: list[list[str]], run: Run) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        config = {group: value for group, value in recipe.config.items() if group not in ("sweep", "gate")}
        Path(scratch, "best.yaml").write_text(yaml.safe_dump({"overrides": chosen, "config": config}), encoding="utf-8")
        _history(study).savefig(Path(scratch, "history.png"))
        _importance(study).savefig(Path(scratch, "importance.png"))
        run.log_folder(Path(scratch))
        shutil.copytree(scratch, folder, dirs_exist_ok=True)


def _history(study: optuna.Study) -> Figure:
    figure = Figure(layout="constrained")
    axes = figure.subplots(subplot_kw={"title": study.study_name, "xlabel": "trial", "ylabel": "validation AUC"})
    for state, marker in ((TrialState.COMPLETE, "o"), (TrialState.PRUNED, "x")):
        trials = [trial for trial in study.get_trials(states=[state]) if trial.values]
        axes.plot([t.number for t in trials], [t.values[0] for t in trials], marker, label=state.name.lower())
    axes.legend()
    return figure


def _importance(study: optuna.Study) -> Figure:
    importance: dict[str, float] = {}
    with contextlib.suppress(ValueError, RuntimeError):  # too few trials, or all alike
        # Optuna explains what makes a target low.
        importance = optuna.importance.get_param_importances(study, target=lambda trial: -trial.values[0])
    if len(importance) > 1 and len(set(importance.values())) == 1:  # Optuna's answer where it cannot tell
        importance = {}
    figure = Figure(layout="constrained")
    title = "Importance for validation AUC" if importance else "Too few trials to tell what matters"
    figure.subplots(subplot_kw={"title": title}).barh(list(importance)[::-1], list(importance.values())[::-1])
    return figure
