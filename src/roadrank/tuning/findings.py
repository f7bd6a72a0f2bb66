"""What a study found: its trials in order of merit, the best config, and Optuna's plots."""

import contextlib
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import optuna
import yaml
from matplotlib import pyplot
from optuna.trial import FrozenTrial, TrialState
from optuna.visualization import matplotlib as plots

from roadrank.config.schema import SweepConfig
from roadrank.errors import UserError
from roadrank.registry.runs import Run
from roadrank.training.recipe import Recipe


def best_first(study: optuna.Study, options: SweepConfig) -> list[FrozenTrial]:
    trials = sorted(
        study.get_trials(states=[TrialState.COMPLETE]), key=lambda trial: -trial.values[0]
    )
    if not trials:
        cause = next(
            (trial.user_attrs["error"] for trial in study.trials if "error" in trial.user_attrs),
            "pruned",
        )
        raise UserError(
            f"no trial of {study.study_name} completed, and the first ended with: {cause}"
        )
    if not options.inference_time:
        return trials
    close = [
        trial for trial in trials if trial.values[0] >= trials[0].values[0] - options.auc_tolerance
    ]
    return sorted(close, key=lambda trial: trial.values[1]) + trials[len(close) :]


def write_findings(
    study: optuna.Study, folder: Path, recipe: Recipe, chosen: list[list[str]], run: Run
) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        config = {
            group: value for group, value in recipe.values.items() if group not in ("sweep", "gate")
        }
        Path(scratch, "best.yaml").write_text(
            yaml.safe_dump({"overrides": chosen, "config": config}), encoding="utf-8"
        )
        # Given a target, Optuna explains what makes it low.
        targets = (
            (lambda t: t.values[0], lambda t: -t.values[0])
            if len(study.directions) > 1
            else (None, None)
        )
        drawn: dict[str, Callable[..., object]] = {
            "history": plots.plot_optimization_history,
            "importance": plots.plot_param_importances,
        }
        for (name, plot), target in zip(drawn.items(), targets, strict=True):
            with contextlib.suppress(ValueError, RuntimeError):  # too few trials, or all alike
                plot(study, target=target, target_name="validation AUC")
            if not pyplot.get_fignums():
                pyplot.figure().suptitle("There are too few trials to tell what matters")
            pyplot.savefig(Path(scratch, f"{name}.png"), bbox_inches="tight")
            pyplot.close("all")
        run.log_folder(Path(scratch))
        shutil.copytree(scratch, folder, dirs_exist_ok=True)
