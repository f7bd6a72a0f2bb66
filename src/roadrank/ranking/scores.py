"""What a model says about roads, before any history is taken into account."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from roadrank.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class DurationTerms:
    """What the duration of a run is predicted from, with one value for each road."""

    length_m: Floats
    # The network's estimates of the driving time. They are 0 if it has no such output.
    passing_drive_s: Floats
    failing_drive_s: Floats

    @classmethod
    def join(cls, parts: Sequence["DurationTerms"]) -> "DurationTerms":
        return cls(
            length_m=np.concatenate([part.length_m for part in parts]),
            passing_drive_s=np.concatenate([part.passing_drive_s for part in parts]),
            failing_drive_s=np.concatenate([part.failing_drive_s for part in parts]),
        )

    def take(self, rows: Ints | Bools) -> "DurationTerms":
        return DurationTerms(
            length_m=self.length_m[rows],
            passing_drive_s=self.passing_drive_s[rows],
            failing_drive_s=self.failing_drive_s[rows],
        )


@dataclass(frozen=True)
class Scores:
    """`usable` has a value for every road. The other fields have a row for each usable road."""

    usable: Bools
    logit: Floats  # calibrated log odds of failing, from the head that the model is set to
    head_logits: Floats  # [roads, heads]: the same from every head; no columns if there is one head
    auxiliary_outputs: Floats  # [roads, outputs]: how far the stand-in drivers would stray
    duration_terms: DurationTerms
    signatures: Floats | None  # see roads/identity.py; None unless scored with `identify`

    @classmethod
    def join(cls, parts: Sequence["Scores"]) -> "Scores":
        if len(parts) == 1:
            return parts[0]
        signatures = [part.signatures for part in parts if part.signatures is not None]
        return cls(
            usable=np.concatenate([part.usable for part in parts]),
            logit=np.concatenate([part.logit for part in parts]),
            head_logits=np.concatenate([part.head_logits for part in parts]),
            auxiliary_outputs=np.concatenate([part.auxiliary_outputs for part in parts]),
            duration_terms=DurationTerms.join([part.duration_terms for part in parts]),
            signatures=np.concatenate(signatures) if signatures else None,
        )

    def take(self, rows: Ints | Bools) -> "Scores":
        """Some of the usable roads. `rows` counts the usable roads only."""
        logit = self.logit[rows]
        return Scores(
            usable=np.ones(len(logit), bool),
            logit=logit,
            head_logits=self.head_logits[rows],
            auxiliary_outputs=self.auxiliary_outputs[rows],
            duration_terms=self.duration_terms.take(rows),
            signatures=None if self.signatures is None else self.signatures[rows],
        )

    def usable_rows(self, road_index: Ints) -> Ints:
        """The rows that hold the scores of these roads, leaving out the unusable ones."""
        row_of_road = self.usable.cumsum() - 1
        return np.asarray(row_of_road[road_index[self.usable[road_index]]])


class Forecast(NamedTuple):
    """What a ranker expects of each road. All three are NaN for an unusable road.

    The risk must stay first, because the pyfunc models in users' registries take it by position.
    """

    risk: Floats  # the chance of failing, or the nearness to it if the model `learned_margins`
    duration_s: Floats  # NaN if neither the model nor the history has durations
    cost: Floats  # what the order divides by: the duration if known, else it grows with length

    @classmethod
    def join(cls, parts: Sequence["Forecast"]) -> "Forecast":
        if len(parts) == 1:
            return parts[0]
        return cls(
            risk=np.concatenate([part.risk for part in parts]),
            duration_s=np.concatenate([part.duration_s for part in parts]),
            cost=np.concatenate([part.cost for part in parts]),
        )

    def take(self, rows: Ints | Bools) -> "Forecast":
        return Forecast(self.risk[rows], self.duration_s[rows], self.cost[rows])

    def spread_over(self, known: Bools) -> "Forecast":
        """A longer forecast, with these values where `known` is true and NaN elsewhere."""
        if len(known) == len(self.risk):
            return self

        def spread(values: Floats) -> Floats:
            padded = np.full(len(known), np.nan)
            padded[known] = values
            return padded

        return Forecast(spread(self.risk), spread(self.duration_s), spread(self.cost))
