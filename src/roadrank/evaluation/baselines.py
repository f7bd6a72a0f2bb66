"""Simple rules that a tool should beat, and a classifier in the manner of SDC-Scissor."""

import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from roadrank.arrays import Floats, Ints, offsets_of, ranges
from roadrank.errors import UserError, require
from roadrank.results.testset import TestSet
from roadrank.roads.geometry import trace
from roadrank.system import plugins

BOOSTING = "boosting"
NAMES = ("random", "length", "shortest", "turning", "curvature", BOOSTING)
_STEP_M = 4.0
_STRAIGHT_RAD = 0.02  # on one step

Score = Callable[[Ints], Floats]  # of a suite's rows; a higher one runs earlier


def scorer(name: str, pool: TestSet) -> Callable[[Ints, int], Score]:
    """What gives the score, from the rows whose results are known and a seed."""
    require(
        name in NAMES, f"a baseline is one of {', '.join(NAMES)} or MODULE:FUNCTION, not {name!r}"
    )
    if name == "random":
        return _random
    length_m, direct_m, road, turn = _shapes(pool)
    if name == BOOSTING:
        return _boosting(np.column_stack([length_m, direct_m, _bend_figures(road, turn)]), pool)
    starts = offsets_of(np.bincount(road))[:-1]
    turning, sharpest = (combine.reduceat(np.abs(turn), starts) for combine in (np.add, np.maximum))
    scores = {"length": length_m, "shortest": -length_m, "turning": turning, "curvature": sharpest}[
        name
    ]
    return lambda known, seed: scores.take


def imported(name: str) -> Any:
    """MODULE:FUNCTION, which is installed, or in the working folder or the plug-in folder."""
    plugins.add_to_path()
    sys.path.append(str(Path.cwd()))
    try:
        found = pkgutil.resolve_name(name.replace(".py:", ":"))
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        raise UserError(f"the baseline {name} cannot be imported: {error}") from error
    require(callable(found), f"the baseline {name} is not a function")
    return found


def _random(known: Ints, seed: int) -> Score:
    return lambda suite: np.random.default_rng([seed, *suite[:8].tolist()]).random(len(suite))


def _shapes(pool: TestSet) -> tuple[Floats, Floats, Ints, Floats]:
    """Each road's length and the distance between its ends; then the road and the turn of each step along them."""
    parts = []
    for traced in map(trace, pool.roads.blocks()):
        counts = np.maximum(traced.length_m // _STEP_M - 1, 1).astype(np.int64)
        along_m = traced.start_m.repeat(counts) + _STEP_M * ranges(np.zeros_like(counts), counts)
        first, second, third = traced.at(
            np.minimum(along_m + _STEP_M * np.c_[:3], traced.end_m.repeat(counts))
        )
        direct_m = np.abs(traced.at(traced.end_m) - traced.at(traced.start_m))
        parts.append(
            (
                traced.length_m,
                direct_m,
                counts,
                np.angle((third - second) * (second - first).conj() + 0),
            )
        )
    length_m, direct_m, counts, turn = map(np.concatenate, zip(*parts, strict=True))
    return length_m, direct_m, np.arange(len(counts)).repeat(counts), turn


def _bend_figures(road: Ints, turn: Floats) -> Floats:
    """For each road: its left turns, straights and right turns, and statistics of the turns' angles and radii."""
    import pandas

    side = np.sign(turn) * (np.abs(turn) > _STRAIGHT_RAD)
    starts = np.flatnonzero(np.append(True, (side[1:] != side[:-1]) | (road[1:] != road[:-1])))
    angle, length_m = (
        np.abs(np.add.reduceat(turn, starts)),
        np.diff(starts, append=len(turn)) * _STEP_M,
    )
    angle[side[starts] == 0] = np.nan
    bends = pandas.DataFrame({"angle": angle, "radius_m": length_m / angle}).groupby(road[starts])
    kinds = [np.bincount(road[starts], side[starts] == own) for own in (1, 0, -1)]
    return np.column_stack(
        [*kinds, bends.agg(["sum", "mean", "median", "std", "min", "max"]).fillna(-1)]
    )


def _boosting(features: Floats, pool: TestSet) -> Callable[[Ints, int], Score]:
    from sklearn.ensemble import HistGradientBoostingClassifier
    from threadpoolctl import threadpool_limits

    def fitted(known: Ints, seed: int) -> Score:
        if len(set(failed := pool.failed[known])) < 2:
            return np.zeros(len(pool)).take
        leaf = min(max(len(known) // 20, 2), 20)
        trees = HistGradientBoostingClassifier(
            learning_rate=0.05,
            max_depth=4,
            min_samples_leaf=leaf,
            max_features=0.7,
            random_state=seed,
        )
        with threadpool_limits(1):  # on so few rows, threads cost more than they save
            return trees.fit(features[known], failed).decision_function(features).take

    return fitted
