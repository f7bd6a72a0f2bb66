"""Whether training paid: the new model beside the incumbent with the same results as a history.

A history needs no training and no promotion, so it is the simplest other use of the same results.
Both are scored as the gate would score them, on results that neither learned.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from roadrank.arrays import Bools, Floats
from roadrank.config.composing import Values
from roadrank.errors import UserError
from roadrank.evaluation.jackknife import SIGNIFICANCE, Estimate, estimate
from roadrank.gate.held_out import choose_held_out
from roadrank.gate.rankings import rank_against_history
from roadrank.gate.thresholds import Thresholds
from roadrank.ranking.model import Model
from roadrank.results.target import TargetKind
from roadrank.results.testset import TestSet
from roadrank.text.escaping import counted


@dataclass(frozen=True)
class IncumbentComparison:
    incumbent: str  # its label
    kind: TargetKind
    result_count: int  # that both were scored on
    score: Estimate  # of the new model, without a history
    incumbent_score: Estimate  # with the other results as its history

    @property
    def lead(self) -> Estimate:
        return self.score.minus(self.incumbent_score)

    @property
    def beats_random_order(self) -> bool:
        return self.score.p_value(above=self.kind.random_score) < SIGNIFICANCE

    @property
    def is_worth_promoting(self) -> bool:
        """Only the gate decides. This says whether to suggest asking it."""
        return self.beats_random_order and self.lead.value > 0

    def sentences(self) -> list[str]:
        figures = (
            f"On {counted(self.result_count, 'held-out result')}, the model has "
            f"{self.kind.metric_title} {self.score.value:.3f}. The incumbent ({self.incumbent}), "
            f"given the same results as a history, has {self.incumbent_score.value:.3f}."
        )
        return [figures, self._conclusion()]

    def to_json(self) -> Values:
        return {
            "model": self.incumbent,
            "metric": self.kind.metric_key,
            "results": self.result_count,
            "score_with_history": self.incumbent_score.value,
            "new_model_score": self.score.value,
            "standard_error": self.lead.finite_standard_error,
            "worth_promoting": self.is_worth_promoting,
        }

    def _conclusion(self) -> str:
        if not self.beats_random_order:
            return (
                f"The model is not clearly better than random order ({self.kind.random_score:g}), "
                "so do not promote it. Add results, and check that their outcomes are right."
            )
        lead = self.lead
        if lead.value <= 0:
            return (
                f"Training gained nothing over that ({lead}). Give the incumbent these results "
                "with --history. The gate may still promote the model, if it is better without a "
                "history and no worse with one."
            )
        if lead.p_value() < SIGNIFICANCE:
            return f"The model is ahead beyond noise ({lead})."
        return f"The model is ahead, but that may be noise ({lead}), so the gate may refuse it."


def compare_with_incumbent(
    model: Model, incumbent: Model, results: TestSet, thresholds: Thresholds
) -> IncumbentComparison:
    """Raises a UserError if too few results are held out from both."""
    held_out = choose_held_out(results, model, incumbent, thresholds.min_roads_of_each_outcome)
    target = held_out.target
    rows = np.flatnonzero(held_out.compared)
    too_few = UserError(f"too few results are new to both it and {incumbent.label}")
    if not len(rows):
        raise too_few
    risks = rank_against_history(held_out, model, incumbent)

    def score_of(risk: Floats, kept: Bools) -> float:
        return target.score(rows[kept], risk[kept], risks.fold[kept])

    cluster = held_out.cluster[rows]
    score = estimate(partial(score_of, risks.first), cluster)
    if np.isnan(score.value):
        raise too_few
    incumbent_score = estimate(partial(score_of, risks.second), cluster)
    return IncumbentComparison(incumbent.label, target.kind, len(rows), score, incumbent_score)
