"""Simple rules that a tool should beat, and a classifier in the manner of SDC-Scissor."""

from dataclasses import dataclass

import numpy as np

from roadrank.arrays import Bools, Floats, Ints, offsets_of, ranges
from roadrank.roads.geometry import Roads, trace

RANDOM = "random"
BOOSTING = "boosting"
NAMES = (RANDOM, "length", "shortest", "turning", "curvature", BOOSTING)

# Both were set by judgement. A step is about a car's length, and a step that turns by less than
# this, which is a radius of over 200 m, counts as straight.
_STEP_M = 4.0
_STRAIGHT_RAD = 0.02

# Set by judgement and not tuned: shallower and slower to learn than scikit-learn's defaults,
# because a history has only tens or hundreds of results. Sampling the features makes seeds differ.
_BOOSTING_SETTINGS = {"learning_rate": 0.05, "max_depth": 4, "max_features": 0.7}
_DEFAULT_LEAF_SIZE = 20  # scikit-learn's


@dataclass(frozen=True)
class Shapes:
    """Some roads, each measured in equal steps."""

    length_m: Floats  # for each road
    direct_m: Floats  # for each road, the straight distance between its ends
    step_counts: Ints  # for each road
    turn_rad: Floats  # for each step of each road, the change of heading; positive to the left

    @classmethod
    def of(cls, roads: Roads) -> "Shapes":
        parts = [cls._of_block(block) for block in roads.blocks()]
        return cls(
            np.concatenate([part.length_m for part in parts]),
            np.concatenate([part.direct_m for part in parts]),
            np.concatenate([part.step_counts for part in parts]),
            np.concatenate([part.turn_rad for part in parts]),
        )

    @classmethod
    def _of_block(cls, roads: Roads) -> "Shapes":
        traced = trace(roads)
        step_counts = np.maximum(traced.length_m // _STEP_M - 1, 1).astype(np.int64)
        step_number = ranges(np.zeros_like(step_counts), step_counts)
        along_m = traced.start_m.repeat(step_counts) + _STEP_M * step_number
        end_m = traced.end_m.repeat(step_counts)
        before = traced.at(along_m)
        corner = traced.at(np.minimum(along_m + _STEP_M, end_m))
        after = traced.at(np.minimum(along_m + 2 * _STEP_M, end_m))
        # Adding 0 turns -0 into 0, so that a step of no length makes no turn.
        turn_rad = np.angle((after - corner) * (corner - before).conj() + 0)
        direct_m = np.abs(traced.at(traced.end_m) - traced.at(traced.start_m))
        return cls(traced.length_m, direct_m, step_counts, turn_rad)


def rule_scores(name: str, shapes: Shapes) -> Floats:
    """Each road's score under the rule with this name. A higher score runs earlier."""
    first_steps = offsets_of(shapes.step_counts)[:-1]
    unsigned_turn_rad = np.abs(shapes.turn_rad)
    by_rule = {
        "length": shapes.length_m,
        "shortest": -shapes.length_m,
        "turning": np.add.reduceat(unsigned_turn_rad, first_steps),
        "curvature": np.maximum.reduceat(unsigned_turn_rad, first_steps),
    }
    return by_rule[name]


def boosting_features(shapes: Shapes) -> Floats:
    """[roads, features]: lengths, counts of bends and straights, and statistics of the bends."""
    import pandas  # part of the `train` extra

    # A segment is a run of steps on one road that all turn left, go straight or turn right.
    road = np.arange(len(shapes.step_counts)).repeat(shapes.step_counts)
    side = np.sign(shapes.turn_rad) * (np.abs(shapes.turn_rad) > _STRAIGHT_RAD)
    starts_segment = np.append(True, (side[1:] != side[:-1]) | (road[1:] != road[:-1]))
    first_steps = np.flatnonzero(starts_segment)
    segment_road = road[first_steps]
    segment_side = side[first_steps]
    segment_length_m = np.diff(first_steps, append=len(road)) * _STEP_M

    angle_rad = np.abs(np.add.reduceat(shapes.turn_rad, first_steps))
    angle_rad[segment_side == 0] = np.nan  # leaves straights out of the statistics
    bends = pandas.DataFrame({"angle_rad": angle_rad, "radius_m": segment_length_m / angle_rad})
    statistics = bends.groupby(segment_road).agg(["sum", "mean", "median", "std", "min", "max"])
    return np.column_stack(
        [
            shapes.length_m,
            shapes.direct_m,
            np.bincount(segment_road, segment_side > 0),
            np.bincount(segment_road, segment_side == 0),
            np.bincount(segment_road, segment_side < 0),
            statistics.fillna(-1),
        ]
    )


def boosting_scores(training: Floats, failed: Bools, features: Floats, seed: int) -> Floats:
    """Trains gradient-boosted trees on `training`, and scores the rows of `features`."""
    from sklearn.ensemble import HistGradientBoostingClassifier  # part of the `train` extra
    from threadpoolctl import threadpool_limits

    if failed.all() or not failed.any():
        return np.zeros(len(features))
    # With the default leaf size, a few dozen results would allow no split at all.
    leaf_size = min(max(len(failed) // _DEFAULT_LEAF_SIZE, 2), _DEFAULT_LEAF_SIZE)
    trees = HistGradientBoostingClassifier(
        min_samples_leaf=leaf_size, random_state=seed, **_BOOSTING_SETTINGS
    )
    with threadpool_limits(1):  # on so few rows, threads cost more than they save
        return trees.fit(training, failed).decision_function(features)
