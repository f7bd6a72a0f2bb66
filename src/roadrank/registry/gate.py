"""The promotion gate: from evidence on a challenger and an incumbent to a verdict."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np
import yaml

from roadrank.arrays import Bools, Floats, Ints, Texts
from roadrank.errors import UserError
from roadrank.places import CONF_DIR


@dataclass(frozen=True)
class Thresholds:
    """See conf/gate/default.yaml."""

    significance: float
    min_apfd_gain: float
    max_campaign_apfd_loss: float
    max_seconds_per_100_tests: float
    min_roads_of_each_outcome: int
    ample_roads_of_each_outcome: int

    @classmethod
    def read(cls, which: str = "default") -> "Thresholds":
        """From a name in conf/gate/ or a YAML file, whose values replace the defaults."""
        path = Path(which) if Path(which).is_file() else CONF_DIR / "gate" / f"{which}.yaml"
        try:
            defaults = yaml.safe_load((CONF_DIR / "gate" / "default.yaml").read_bytes())
            return cls.of(defaults | (yaml.safe_load(path.read_bytes()) or {}))
        except (OSError, TypeError, yaml.YAMLError) as error:
            raise UserError(
                f"the gate's thresholds in {which} cannot be read: {' '.join(str(error).split())}"
            ) from error

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Thresholds":
        kinds: dict[str, Any] = {f.name: f.type for f in fields(cls)}
        if unknown := values.keys() - kinds.keys():
            raise UserError(f"the gate has no threshold {unknown.pop()!r}; it has {', '.join(kinds)}")
        try:
            thresholds = cls(**{name: kinds[name](value) for name, value in values.items()})
        except (TypeError, ValueError) as error:
            raise UserError(f"the gate's thresholds must be numbers: {error}") from error
        if not 0 < thresholds.significance < 1 or thresholds.min_roads_of_each_outcome < 2:
            raise UserError("significance must lie between 0 and 1, and min_roads_of_each_outcome be 2 or more")
        return thresholds


@dataclass(frozen=True)
class Comparison:
    """Two rankings of the same tests. A higher score runs earlier, and scores compare only within a round."""

    failed: Bools
    road: Ints  # shared by the runs of one road
    round: Ints
    campaign: Texts
    challenger: Floats
    incumbent: Floats  # all equal for random order

    def take(self, rows: Bools) -> "Comparison":
        return replace(self, **{f.name: getattr(self, f.name)[rows] for f in fields(self)})


@dataclass(frozen=True)
class Gain:
    """In APFD, over suites drawn from these tests."""

    challenger: float
    incumbent: float
    standard_error: float

    @property
    def apfd(self) -> float:
        return self.challenger - self.incumbent

    def margin(self, significance: float) -> float:
        """How far chance alone moves the gain in one direction, but for that share of the time."""
        return NormalDist().inv_cdf(1 - significance) * self.standard_error


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    detail: str


def roads_of_each_outcome(failed: Bools, road: Ints) -> tuple[int, int]:
    return len(np.unique(road[failed])), len(np.unique(road[~failed]))


def gain(comparison: Comparison) -> Gain | None:
    """The paired difference, with the error that resampling roads gives in the limit (DeLong's, clustered by road).

    APFD is 0.5 + (1 - f)(AUC - 0.5), where f is the share of failing tests, and AUC counts well-ordered pairs.
    """
    failed = comparison.failed
    opponents, wins = np.zeros(len(failed)), np.zeros((2, len(failed)))
    for number in np.unique(comparison.round):
        for side in (True, False):
            own, other = ((comparison.round == number) & (failed == outcome) for outcome in (side, not side))
            opponents[own] = other.sum()
            for model, scores in enumerate((comparison.challenger, comparison.incumbent)):
                others = np.sort(scores[other])
                below = (others.searchsorted(scores[own]) + others.searchsorted(scores[own], "right")) / 2
                wins[model, own] = below if side else len(others) - below
    pairs, fewest = opponents[failed].sum(), min(roads_of_each_outcome(failed, comparison.road))
    if not pairs or fewest < 2:
        return None
    auc = wins[:, failed].sum(1) / pairs
    influence = np.bincount(comparison.road, wins[0] - wins[1] - (auc[0] - auc[1]) * opponents) / pairs
    error = math.sqrt((influence**2).sum() * fewest / (fewest - 1))
    passing = 1 - float(failed.mean())
    challenger, incumbent = (0.5 + passing * (auc - 0.5)).tolist()
    return Gain(challenger, incumbent, passing * error)


def check_roads(failed: Bools, road: Ints, thresholds: Thresholds) -> Check:
    failing, passing = roads_of_each_outcome(failed, road)
    needed = thresholds.min_roads_of_each_outcome
    detail = f"{failing} failing and {passing} passing roads can judge; {needed} of each are needed"
    lacking = [f"{needed - n} more {kind}" for n, kind in ((failing, "failing"), (passing, "passing")) if n < needed]
    return Check("roads", not lacking, f"{detail}: {' and '.join(lacking)}" if lacking else detail)


def check_latency(seconds_per_100_tests: float, thresholds: Thresholds) -> Check:
    budget_s = thresholds.max_seconds_per_100_tests
    detail = f"{seconds_per_100_tests:.3f} s for 100 tests; the budget is {budget_s:g} s"
    return Check("latency", seconds_per_100_tests <= budget_s, detail)


def check_ranking(comparison: Comparison, thresholds: Thresholds) -> list[Check]:
    return [_check_gain(comparison, thresholds), _check_campaigns(comparison, thresholds)]


def _check_gain(comparison: Comparison, thresholds: Thresholds) -> Check:
    if (found := gain(comparison)) is None:
        return Check("gain", False, "no round holds both a failing and a passing road")
    needed = thresholds.min_apfd_gain + found.margin(thresholds.significance)
    detail = (
        f"APFD {found.challenger:.4f} against {found.incumbent:.4f}: a gain of {found.apfd:+.4f}, "
        f"where more than {needed:.4f} is beyond chance"
    )
    passed = found.apfd > needed
    return Check("gain", passed, detail if passed else f"{detail}; short by {needed - found.apfd:.4f}")


def _check_campaigns(comparison: Comparison, thresholds: Thresholds) -> Check:
    parts = {name: comparison.take(comparison.campaign == name) for name in sorted(set(comparison.campaign))}
    large = {name: part for name, part in parts.items() if min(roads_of_each_outcome(part.failed, part.road)) >= 5}
    gains = {name: found for name, part in large.items() if (found := gain(part))}
    # The significance is shared out, or among dozens of campaigns one would often look worse by chance.
    allowed = {
        name: max(thresholds.max_campaign_apfd_loss, found.margin(thresholds.significance / len(gains)))
        for name, found in gains.items()
    }
    worse = [
        f"{name!r} loses {-found.apfd:.4f} APFD, where {allowed[name]:.4f} is allowed"
        for name, found in gains.items()
        if -found.apfd > allowed[name]
    ]
    fine = f"none is clearly worse, of {len(gains)} with 5 or more roads of each outcome"
    return Check("campaigns", not worse, "; ".join(worse) or fine)
