"""A study's completed trials from best to worst, and how each compares with the untuned recipe."""

from dataclasses import dataclass

import optuna
from optuna.trial import FrozenTrial, TrialState

from roadrank.config.composing import Values
from roadrank.config.schema import SweepConfig
from roadrank.errors import UserError
from roadrank.evaluation.jackknife import Estimate
from roadrank.tuning.space import as_overrides

# The user attributes of a trial that say whether it is the untuned recipe, and hold its jackknife.
UNTUNED = "untuned"
WITHOUT_BLOCK = "without_block"

# How many standard errors a trial must be ahead by to beat the untuned recipe. Chosen by
# `benchmarks/sweep_gain.py --design --seeds 3`: from 0 to 2 the mean gain was the same (0.003 to
# 0.005), but below 2 the noisiest set lost 0.017 to trials that had only been lucky.
MIN_LEAD = 2.0


@dataclass(frozen=True)
class ScoredTrial:
    number: int
    is_untuned: bool
    params: Values
    overrides: list[str]  # what turns the base recipe into this trial's
    score: float
    lead: Estimate | None  # over the untuned recipe; None for that itself, or if there is none
    inference_us: float | None  # the second objective, with `sweep.inference_time`

    def beats_untuned(self, min_lead: float = MIN_LEAD) -> bool:
        return self.lead is not None and self.lead.value > min_lead * self.lead.standard_error


def is_untuned(trial: optuna.Trial | FrozenTrial) -> bool:
    return bool(trial.user_attrs.get(UNTUNED))


def completed_trials(study: optuna.Study, space: Values) -> list[ScoredTrial]:
    """In the order of their numbers. Raises a UserError if there is none."""
    completed = study.get_trials(states=[TrialState.COMPLETE])
    if not completed:
        errors = [
            trial.user_attrs["error"] for trial in study.trials if "error" in trial.user_attrs
        ]
        cause = errors[0] if errors else "pruned"
        raise UserError(
            f"no trial of {study.study_name} completed, and failed trials do not run again "
            f"(raise sweep.trials to add new ones). The first ended with: {cause}"
        )
    untuned = next(filter(is_untuned, completed), None)
    return [_scored(trial, untuned, space) for trial in completed]


def best_first(
    trials: list[ScoredTrial], options: SweepConfig, min_lead: float = MIN_LEAD
) -> list[ScoredTrial]:
    """By score, except that a trial which does not beat the untuned recipe comes after it.

    If speed counts, the trials that score nearly as well as the first then go by their speed.
    """

    def can_win(trial: ScoredTrial) -> bool:
        return trial.is_untuned or trial.beats_untuned(min_lead)

    ranked = sorted(trials, key=lambda trial: (can_win(trial), trial.score), reverse=True)
    if not options.inference_time:
        return ranked
    lowest_score = ranked[0].score - options.auc_tolerance
    near_best = [trial for trial in ranked if trial.score >= lowest_score]
    others = [trial for trial in ranked if trial.score < lowest_score]
    return sorted(near_best, key=lambda trial: trial.inference_us or 0) + others


def _scored(trial: FrozenTrial, untuned: FrozenTrial | None, space: Values) -> ScoredTrial:
    score, *speed = trial.values
    lead = None
    if untuned is not None and not is_untuned(trial):
        lead = _estimate(trial).minus(_estimate(untuned))
    return ScoredTrial(
        number=trial.number,
        is_untuned=is_untuned(trial),
        params=trial.params,
        overrides=as_overrides(space, trial.params),
        score=score,
        lead=lead,
        inference_us=speed[0] if speed else None,
    )


def _estimate(trial: FrozenTrial) -> Estimate:
    return Estimate(trial.values[0], trial.user_attrs[WITHOUT_BLOCK])
