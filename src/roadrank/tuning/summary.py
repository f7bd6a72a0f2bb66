"""What a study found, as a table, as sentences and as files."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import optuna
import yaml
from optuna.trial import TrialState

from roadrank.config.composing import Values
from roadrank.evaluation.jackknife import SIGNIFICANCE
from roadrank.registry.runs import Run
from roadrank.reports import sweep as charts
from roadrank.reports.tables import Table
from roadrank.results.target import TargetKind
from roadrank.text.escaping import counted
from roadrank.training.recipe import Recipe
from roadrank.tuning.ranked_trials import ScoredTrial, is_untuned
from roadrank.tuning.scoring import Scoring

# By judgement: enough to see whether the best trials agree, on a small part of a screen.
_TRIALS_IN_TABLE = 5
# The usual rule of thumb for a regression, of ten observations for each variable.
_TRIALS_PER_SETTING = 10


@dataclass(frozen=True)
class SweepSummary:
    kind: TargetKind  # what the trials' score measures
    basis: str  # the results that they were scored on
    ranked: list[ScoredTrial]  # the completed trials, the winner first
    tuned_count: int  # all trials but the untuned one, however they ended
    importances: dict[str, float]  # empty if the trials are too few to tell

    @property
    def winner(self) -> ScoredTrial:
        return self.ranked[0]

    @property
    def untuned(self) -> ScoredTrial | None:
        return next((trial for trial in self.ranked if trial.is_untuned), None)

    @property
    def p_value(self) -> float | None:
        """Of the winner's lead, with Bonferroni's correction for being the best of many trials."""
        if self.winner.lead is None:
            return None
        return min(self.winner.lead.p_value() * self.tuned_count, 1)

    @property
    def beyond_noise(self) -> bool:
        return self.p_value is not None and self.p_value < SIGNIFICANCE

    def table(self) -> Table:
        """The best trials, and the untuned recipe wherever it came."""
        shown = self.ranked[:_TRIALS_IN_TABLE]
        shown += [trial for trial in self.ranked[_TRIALS_IN_TABLE:] if trial.is_untuned]
        columns = {
            "trial": [str(trial.number) for trial in shown],
            self.kind.metric_title: [f"{trial.score:.3f}" for trial in shown],
        }
        if self.untuned is not None:
            columns["lead ± standard error"] = [str(trial.lead or "") for trial in shown]
        if self.winner.inference_us is not None:
            columns["µs a road"] = [f"{trial.inference_us:.1f}" for trial in shown]
        columns["settings"] = [settings_text(trial.params) for trial in shown]
        rows = [list(row) for row in zip(*columns.values(), strict=True)]
        title = f"The best trials, scored by {self.basis}"
        return Table(title, list(columns), rows, left=(len(columns) - 1,))

    def sentences(self) -> list[str]:
        sentences = [self._conclusion()]
        if self.importances:
            shares = [f"{setting} {share:.0%}" for setting, share in self.importances.items()]
            sentences.append(
                f"Importance for a high {self.kind.metric_title}: {', '.join(shares)}."
            )
        return sentences

    def to_json(self) -> Values:
        best_trials = [
            {
                "trial": trial.number,
                "score": trial.score,
                "lead": trial.lead.value if trial.lead else None,
                "standard_error": trial.lead.finite_standard_error if trial.lead else None,
                "params": trial.params,
            }
            for trial in self.ranked[:_TRIALS_IN_TABLE]
        ]
        return {
            "metric": self.kind.metric_key,
            "scored_by": self.basis,
            "best_trials": best_trials,
            "untuned_score": self.untuned.score if self.untuned else None,
            "kept_untuned": self.winner.is_untuned,
            "p_value": self.p_value,
            "beyond_noise": self.beyond_noise,
            "importances": self.importances,
        }

    def _conclusion(self) -> str:
        winner = self.winner
        score = f"{self.kind.metric_title} {winner.score:.3f}"
        if self.untuned is None:
            return f"Trial {winner.number} wins with {score}. The untuned recipe has no score."
        if winner.is_untuned:
            if not self.tuned_count:
                return f"The untuned recipe is kept, with {score}. It was the only trial."
            return f"The untuned recipe is kept, with {score}. No trial is clearly better."
        wins = f"Trial {winner.number} wins"
        if winner.inference_us is not None:
            wins += " on speed"
        noise = "That lead is beyond noise" if self.beyond_noise else "The difference may be noise"
        assert self.p_value is not None
        p_text = "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.2g}"
        return (
            f"{wins} with {score}, where the untuned recipe has {self.untuned.score:.3f}. "
            f"{noise} ({p_text}, as the best of {counted(self.tuned_count, 'tuned trial')})."
        )


def summarise(study: optuna.Study, ranked: list[ScoredTrial], scoring: Scoring) -> SweepSummary:
    tuned = [trial for trial in study.trials if trial.state.is_finished() and not is_untuned(trial)]
    return SweepSummary(
        scoring.target.kind, scoring.description, ranked, len(tuned), importances(study)
    )


def settings_text(params: Values) -> str:
    """A trial's parameters, rounded for reading."""
    texts = [
        f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}"
        for key, value in params.items()
    ]
    return " ".join(texts) or "the untuned recipe"


def importances(study: optuna.Study) -> dict[str, float]:
    """Each setting's share in reaching a high score. Empty if the trials are too few or alike."""
    tuned = [trial for trial in study.get_trials(states=[TrialState.COMPLETE]) if trial.params]
    if not tuned or len(tuned) < _TRIALS_PER_SETTING * len(tuned[0].params):
        return {}
    try:
        # Optuna explains what makes the target low.
        unscaled = optuna.importance.get_param_importances(
            study, params=list(tuned[0].params), target=lambda t: -t.values[0], normalize=False
        )
    except (ValueError, RuntimeError):
        return {}
    total = sum(unscaled.values())
    if total == 0:  # Optuna's own normalising would give each setting an equal share
        return {}
    return {setting: float(importance / total) for setting, importance in unscaled.items()}


def write_files(
    summary: SweepSummary, recipe: Recipe, best_overrides: list[list[str]], folder: Path, run: Run
) -> None:
    """Writes best.yaml, summary.md and the two charts to the study's folder and to its run."""
    config = {key: value for key, value in recipe.values.items() if key not in ("sweep", "gate")}
    best = yaml.safe_dump({"overrides": best_overrides, "config": config})
    markdown = "\n\n".join([summary.table().markdown().rstrip(), *summary.sentences()]) + "\n"
    scores = {trial.number: trial.score for trial in summary.ranked}
    untuned_score = summary.untuned.score if summary.untuned else None
    files = {
        "best.yaml": best.encode(),
        "summary.md": markdown.encode(),
        "history.png": charts.history_png(scores, untuned_score, summary.kind.metric_title),
        "importance.png": charts.importance_png(summary.importances, summary.kind.metric_title),
    }
    # The study's folder also holds its database, which does not belong on the run.
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in files.items():
            Path(scratch, name).write_bytes(content)
        run.log_folder(Path(scratch))
        shutil.copytree(scratch, folder, dirs_exist_ok=True)
