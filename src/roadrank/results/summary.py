"""What `roadrank data describe` says about a set of tests."""

from collections import Counter
from typing import Any

import numpy as np

from roadrank.arrays import Floats
from roadrank.results.conditions import SET_UP_NUMBERS
from roadrank.results.result import COPY, MARGINS, PASSED
from roadrank.results.testset import TestSet
from roadrank.roads.identity import TOLERANCE_M, road_numbers
from roadrank.roads.splits import split

_NEAR_IDENTICAL_M = 1.0


def describe(tests: TestSet) -> dict[str, Any]:
    tests = tests.take(tests.outcome != COPY)
    usable = tests.take(tests.usable)
    results = usable.take(usable.has_result)
    passing_roads = usable.road_number[usable.outcome == PASSED]
    failing_roads = usable.road_number[usable.failed]
    has_margin = np.isfinite([getattr(results, name) for name in MARGINS]).any(axis=0)

    description = {
        "tests": len(tests),
        "origin": tests.origin,
        "failed": int(results.failed.sum()),
        "passed": int((~results.failed).sum()),
        "failure_rate": float(results.failed.mean()) if len(results) else None,
        "invalid_or_never_run": len(usable) - len(results),
        "unusable_roads": len(tests) - len(usable),
        "distinct_roads": len(np.unique(usable.road_number)),
        "families": len(np.unique(usable.family)),
        "near_identical_roads": _count_near_identical(usable),
        "roads_with_conflicting_outcomes": len(np.intersect1d(passing_roads, failing_roads)),
        "with_margin": int(has_margin.sum()),
        "with_trajectory": int(results.trajectory.astype(bool).sum()),
        "length_m": _spread(tests.length_m),
        "passing_duration_s": _spread(results.duration_s[~results.failed]),
        "failing_duration_s": _spread(results.duration_s[results.failed]),
        "splits": {name: int(rows.sum()) for name, rows in vars(split(results)).items()},
        "campaigns": dict(sorted(Counter(tests.campaign.tolist()).items())),
        "software": sorted(set(tests.software) - {""}),
        "branches": sorted(set(tests.branch) - {""}),
        "params": sorted({f"{key}={value}" for one in tests.set_ups for key, value in one.params}),
    }
    for name in SET_UP_NUMBERS:
        column = getattr(tests, name)
        description[name] = np.unique(column[np.isfinite(column)]).tolist()
    return description


def _count_near_identical(tests: TestSet) -> int:
    """The distinct roads that have another one within a metre."""
    one_row_of_each_road = np.unique(tests.road_number, return_index=True)[1]
    # Shrinking the signatures widens the tolerance of identity.
    shrunk = tests.signatures[one_row_of_each_road] * (TOLERANCE_M / _NEAR_IDENTICAL_M)
    group = road_numbers(shrunk)
    return int((np.bincount(group)[group] > 1).sum())


def _spread(values: Floats) -> dict[str, float] | None:
    known = values[np.isfinite(values)]
    if not len(known):
        return None
    figures = {"min": known.min(), "median": np.median(known), "max": known.max()}
    return {name: round(float(value), 2) for name, value in figures.items()}
