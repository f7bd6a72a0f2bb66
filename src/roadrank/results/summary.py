"""What `roadrank data describe` says about a set of tests."""

from typing import Any

import numpy as np

from roadrank.arrays import Floats
from roadrank.results.testset import COPY, MARGINS, PASSED, SET_UP, TestSet
from roadrank.roads.geometry import lengths_m
from roadrank.roads.identity import road_numbers
from roadrank.roads.splits import split

_NEAR_SCALE = 0.15  # shrinking signatures by this widens the tolerance of identity to 1 m


def describe(tests: TestSet) -> dict[str, Any]:
    tests = tests.take(tests.outcome != COPY)
    length_m = lengths_m(tests.roads)
    usable = tests.take(np.isfinite(length_m))
    results = usable.take(usable.has_result)
    road, near = road_numbers(usable.signatures), road_numbers(usable.signatures * _NEAR_SCALE)
    distinct = np.unique(road, return_index=True)[1]
    passing, failing = (
        set(road[rows].tolist()) for rows in (usable.outcome == PASSED, usable.failed)
    )
    splits = split(results)
    return {
        "tests": len(tests),
        "origin": tests.origin,
        "failed": int(results.failed.sum()),
        "passed": int((~results.failed).sum()),
        "failure_rate": float(results.failed.mean()) if len(results) else None,
        "invalid_or_never_run": len(usable) - len(results),
        "unusable_roads": len(tests) - len(usable),
        "distinct_roads": len(distinct),
        "near_identical_roads": int((np.bincount(near[distinct])[near[distinct]] > 1).sum()),
        "roads_with_conflicting_outcomes": len(passing & failing),
        "with_margin": int(
            np.any([np.isfinite(getattr(results, name)) for name in MARGINS], 0).sum()
        ),
        "with_trajectory": int(results.trajectory.astype(bool).sum()),
        "length_m": _spread(length_m),
        "passing_duration_s": _spread(results.duration_s[~results.failed]),
        "failing_duration_s": _spread(results.duration_s[results.failed]),
        "splits": {name: int(rows.sum()) for name, rows in vars(splits).items()},
        "campaigns": dict(
            zip(
                *(part.tolist() for part in np.unique(tests.campaign, return_counts=True)),
                strict=True,
            )
        ),
        "software": sorted(set(tests.software) - {""}),
    } | {
        name: np.unique(column[np.isfinite(column)]).tolist()
        for name in SET_UP
        for column in [getattr(tests, name)]
    }


def _spread(values: Floats) -> dict[str, float] | None:
    if not len(known := values[np.isfinite(values)]):
        return None
    return dict(
        zip(
            ("min", "median", "max"),
            np.percentile(known, [0, 50, 100]).round(2).tolist(),
            strict=True,
        )
    )
