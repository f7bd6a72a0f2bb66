"""Each test's risk, fitted again after every result.

Only a road's first run is a fair sample for that. Which tests are rerun depends on how they ended before, and a fix is
aimed at the failures that are known.
"""

import numpy as np

from roadrank.arrays import Bools, Floats
from roadrank.execution.likeness import Likeness
from roadrank.ranking import drivers, logistic
from roadrank.ranking.ageing import SAME_DRIVER_LOG_ODDS
from roadrank.ranking.model import Scores

MOST_RUNS = 400  # in one fit, which keeps choosing quick
_LOCAL_PRIOR = 1.0  # the precision of a road's own departure from the fit


class Learner:
    def __init__(
        self,
        scores: Scores,
        likeness: Likeness,
        rows: list[int],
        earlier_basis: Floats,
        failed: Bools,
    ) -> None:
        """The last three are of earlier first runs, with -1 as the row of a test that is not in this suite."""
        self._basis, self._drivers, self._likeness = scores.basis, scores.drivers, likeness
        self._earlier = earlier_basis, failed.astype(float)
        self._earlier_evidence = self._fit(*self._earlier).log_evidence
        self._first: dict[int, float] = {}
        self._latest: dict[int, float] = {}
        self._neighbours = {
            row: (likeness.similarity(row), own)
            for row, own in zip(rows, failed, strict=True)
            if row >= 0
        }
        self.first_risk = self.rerun_risk = self._first_risk()

    def add(self, row: int, failed: bool, is_first: bool) -> None:
        self._latest[row] = failed
        if is_first:
            self._first[row], self._neighbours[row] = (
                failed,
                (self._likeness.similarity(row), failed),
            )
            if len(self._neighbours) > MOST_RUNS:
                del self._neighbours[next(iter(self._neighbours))]
            self.first_risk = self._first_risk()
        if len(self._latest) > len(self._first):
            self.rerun_risk = logistic.sigmoid(
                self._basis @ self._fit(*self._runs(self._latest)).weights
            )

    def _first_risk(self) -> Floats:
        """A fit with the earlier runs and one without, weighed by whether the driver looks the same."""
        own = self._runs(self._first)
        pooled = self._fit(
            np.concatenate([self._earlier[0], own[0]]), np.append(self._earlier[1], own[1])
        )
        logit, same_driver = self._basis @ pooled.weights, 1.0
        if len(own[1]) and len(self._earlier[1]):
            alone = self._fit(*own)
            log_odds = (
                pooled.log_evidence
                - alone.log_evidence
                - self._earlier_evidence
                + SAME_DRIVER_LOG_ODDS
            )
            same_driver = float(logistic.sigmoid(np.array(log_odds)))
            logit += (1 - same_driver) * (self._basis @ alone.weights - logit)
        # Roads that look alike also depart from the fit alike.
        risk, (pull, weight) = logistic.sigmoid(logit), np.zeros((2, len(logit)), np.float32)
        for row, (similarity, failed) in self._neighbours.items():
            share = 1.0 if row in self._first else same_driver
            pull += similarity * float(share * (failed - risk[row]))
            weight += similarity * float(share * risk[row] * (1 - risk[row]))
        return logistic.sigmoid(logit + pull / (_LOCAL_PRIOR + weight))

    def _runs(self, outcomes: dict[int, float]) -> tuple[Floats, Floats]:
        rows = list(outcomes)[-MOST_RUNS:]
        return self._basis[rows], np.array([outcomes[row] for row in rows], float)

    def _fit(self, basis: Floats, failed: Floats) -> drivers.Fit:
        if not len(failed):
            return drivers.Fit(np.eye(basis.shape[1])[1], 0.0)
        return drivers.fit(basis, self._drivers, failed, np.ones(len(failed)), maybe_selected=False)
