"""Random roads in the manner of the field's test generators."""

from collections.abc import Callable

import numpy as np

from roadrank.arrays import Floats, Points
from roadrank.roads import spline

POINTS = 197
_MAX_CURVATURE = 0.07  # 1/m; the simulators reject sharper roads
_MAP_EDGE_M = 95.0  # from the middle of Ambiegen's map to where a road's verge would leave it
_STRAIGHT_SHARES = (
    0.7,
    0.9,
    0.35,
    0.12,
)  # of Ambiegen's first moves, and then of the rest: its search likes a run-up
# A search keeps the hardest roads. So a road's sharpest bend must pass a curvature that is drawn from this range.
_SEARCHED = {"ambiegen": (0.058, 0.066), "frenetic": (0.03, 0.062)}


def frenetic(rng: np.random.Generator) -> Points:
    """Control points 10 m apart, whose curvature wanders by bounded steps."""
    curvatures = [rng.uniform(-0.05, 0.05)]
    for _ in range(rng.integers(13, 24)):
        curvatures.append(
            rng.uniform(max(curvatures[-1] - 0.05, -0.07), min(curvatures[-1] + 0.05, 0.07))
        )
    return _chained(np.array(10.0), np.convolve(curvatures, (9, 1), "valid"))


def ambiegen(rng: np.random.Generator) -> Points:
    """Straights and arcs of radius 20 m, with a control point after each, from the middle of a map to its edge."""
    while True:
        kind, keeps_side, angle, straight_m = rng.random((4, count := rng.integers(7, 18)))
        straight = kind < np.take(_STRAIGHT_SHARES, np.arange(count), mode="clip")
        side = np.where(keeps_side < 0.6, 1, -1).cumprod()
        turn = np.radians(10 + 5 * np.floor(16 * angle)) * side * ~straight
        control = _chained(np.where(straight, 5 + 25 * straight_m, 20 * np.abs(turn)), turn)
        control = control[
            np.logical_and.accumulate(
                np.maximum(abs(control.real), abs(control.imag)) < _MAP_EDGE_M
            )
        ]
        if np.abs(np.diff(control)).sum() > rng.uniform(60, 220):
            return control


def long(rng: np.random.Generator) -> Points:
    """Several hundred metres of gentle bends, on which the car reaches its top speed."""
    count = rng.integers(8, 22)
    length_m, sharpest = rng.uniform(20, 45, count), rng.uniform(0.008, 0.04)
    return _chained(
        length_m, length_m * rng.uniform(-sharpest, sharpest, count) * (rng.random(count) < 0.75)
    )


def town(rng: np.random.Generator) -> Points:
    """Streets that meet at rounded corners of about a right angle."""
    length_m, turn = [], []
    for _ in range(rng.integers(1, 5)):
        corner, street = np.radians(rng.uniform(60, 110)) * rng.choice((-1, 1)), rng.integers(1, 7)
        length_m += [12] * street + [rng.uniform(17, 30) * abs(corner) / 3] * 3
        turn += [0] * street + [corner / 3] * 3
    return _chained(np.array([*length_m, 12, 12]), np.array([*turn, 0, 0]))


GENERATORS: dict[str, Callable[[np.random.Generator], Points]] = {
    generator.__name__: generator for generator in (ambiegen, frenetic, long, town)
}


def _chained(length_m: Floats, turn: Floats) -> Points:
    """The origin, and the end of each arc."""
    chords = length_m * np.sinc(turn / (2 * np.pi)) * np.exp(1j * (turn.cumsum() - turn / 2))
    return np.append(0, chords.cumsum())


def _crosses(road: Points, spacing_m: float) -> bool:
    marks = road[:: (stride := max(int(4 / spacing_m), 1))]
    first, second = np.nonzero(np.abs(marks[:, None] - marks) < 6)
    return bool((first - second).max() * stride * spacing_m > 40)


def generate(generator: str, rng: np.random.Generator) -> Points:
    """A road that a simulator would accept, somewhere on a map."""
    while True:
        road = spline.through(GENERATORS[generator](rng), POINTS)
        chords = np.diff(road)
        curvature, spacing_m = (
            np.angle(chords[1:] / chords[:-1]) / np.abs(chords[1:]),
            float(np.abs(chords).mean()),
        )
        least = rng.uniform(*_SEARCHED.get(generator, (0, 0)))
        if least < np.abs(curvature).max() <= _MAX_CURVATURE and not _crosses(road, spacing_m):
            return road * np.exp(2j * np.pi * rng.random()) + complex(*rng.uniform(50, 150, 2))
