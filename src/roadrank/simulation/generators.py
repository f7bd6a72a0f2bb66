"""Random roads in the manner of the field's test generators.

The numbers of `ambiegen` and `frenetic` were shaped after SensoDat's roads of those generators.
The others were set by judgement, to cover kinds of road that SensoDat lacks.
"""

from collections.abc import Callable

import numpy as np

from roadrank.arrays import Floats, Points
from roadrank.roads import spline

POINTS = 197  # as in SensoDat
_MAX_CURVATURE = 0.07  # 1/m; the simulators reject sharper roads
# A search keeps the hardest roads. So the sharpest bend must pass a curvature from this range.
_LEAST_CURVATURE = {"ambiegen": (0.058, 0.066), "frenetic": (0.03, 0.062)}
# A road crosses itself if two places that are far apart along it are this near. It is checked at
# points about the given spacing apart.
_CROSSING_GAP_M = 6
_CROSSING_APART_M = 40
_CROSSING_SPACING_M = 4

_FRENETIC_SPACING_M = 10.0
_FRENETIC_MAX_CHANGE = 0.05  # of the curvature, from one control point to the next

_AMBIEGEN_RADIUS_M = 20
_AMBIEGEN_EDGE_M = 95.0  # from the middle of the map to where a road's verge would leave it
# The chance of a straight in each of the first moves, and then in the rest: it likes a run-up.
_AMBIEGEN_STRAIGHT_CHANCES = (0.7, 0.9, 0.35, 0.12)
_AMBIEGEN_SAME_SIDE_CHANCE = 0.6

_TOWN_BLOCK_M = 12  # between the control points of a street


def frenetic(rng: np.random.Generator) -> Points:
    """Evenly spaced control points, whose curvature wanders by bounded steps."""
    curvatures = [rng.uniform(-_FRENETIC_MAX_CHANGE, _FRENETIC_MAX_CHANGE)]
    for _ in range(rng.integers(13, 24)):
        lowest = max(curvatures[-1] - _FRENETIC_MAX_CHANGE, -_MAX_CURVATURE)
        highest = min(curvatures[-1] + _FRENETIC_MAX_CHANGE, _MAX_CURVATURE)
        curvatures.append(rng.uniform(lowest, highest))
    # Of the 10 m between two control points, 9 have the new curvature and 1 has the last.
    turn = np.convolve(curvatures, (9, 1), "valid")
    return _chain_of_arcs(np.array(_FRENETIC_SPACING_M), turn)


def ambiegen(rng: np.random.Generator) -> Points:
    """Straights and arcs, with a control point after each, from the middle of a map to its edge."""
    while True:
        count = rng.integers(7, 18)
        straight_chance = np.take(_AMBIEGEN_STRAIGHT_CHANCES, np.arange(count), mode="clip")
        is_straight = rng.random(count) < straight_chance
        keeps_side = rng.random(count) < _AMBIEGEN_SAME_SIDE_CHANCE
        side = np.where(keeps_side, 1, -1).cumprod()
        angle_degrees = 10 + 5 * np.floor(16 * rng.random(count))  # from 10 to 85
        straight_m = 5 + 25 * rng.random(count)

        turn = np.radians(angle_degrees) * side * ~is_straight
        length_m = np.where(is_straight, straight_m, _AMBIEGEN_RADIUS_M * np.abs(turn))
        control = _chain_of_arcs(length_m, turn)
        on_map = np.maximum(abs(control.real), abs(control.imag)) < _AMBIEGEN_EDGE_M
        control = control[np.logical_and.accumulate(on_map)]
        shortest_m = rng.uniform(60, 220)
        if np.abs(np.diff(control)).sum() > shortest_m:
            return control


def long(rng: np.random.Generator) -> Points:
    """Several hundred metres of gentle bends, on which the car reaches its top speed."""
    count = rng.integers(8, 22)
    length_m = rng.uniform(20, 45, count)
    sharpest = rng.uniform(0.008, 0.04)
    curvature = rng.uniform(-sharpest, sharpest, count)
    is_bend = rng.random(count) < 0.75
    return _chain_of_arcs(length_m, length_m * curvature * is_bend)


def town(rng: np.random.Generator) -> Points:
    """Streets that meet at rounded corners of about a right angle, each made of three arcs."""
    length_m: list[float] = []
    turn: list[float] = []
    for _ in range(rng.integers(1, 5)):
        corner = np.radians(rng.uniform(60, 110)) * rng.choice((-1, 1))
        blocks = int(rng.integers(1, 7))
        radius_m = rng.uniform(17, 30)
        length_m += [_TOWN_BLOCK_M] * blocks + [radius_m * abs(corner) / 3] * 3
        turn += [0] * blocks + [corner / 3] * 3
    length_m += [_TOWN_BLOCK_M] * 2
    turn += [0] * 2
    return _chain_of_arcs(np.array(length_m), np.array(turn))


GENERATORS: dict[str, Callable[[np.random.Generator], Points]] = {
    generator.__name__: generator for generator in (ambiegen, frenetic, long, town)
}


def generate(generator: str, rng: np.random.Generator) -> Points:
    """A road that a simulator would accept, somewhere on a map."""
    while True:
        road = spline.through(GENERATORS[generator](rng), POINTS)
        chords = np.diff(road)
        curvature = np.angle(chords[1:] / chords[:-1]) / np.abs(chords[1:])
        least_curvature = rng.uniform(*_LEAST_CURVATURE.get(generator, (0, 0)))
        if least_curvature < np.abs(curvature).max() <= _MAX_CURVATURE and not _crosses(road):
            rotation = np.exp(2j * np.pi * rng.random())
            start = complex(*rng.uniform(50, 150, 2))
            return road * rotation + start


def _chain_of_arcs(length_m: Floats, turn: Floats) -> Points:
    """The origin, and the end of each arc."""
    chord_m = length_m * np.sinc(turn / (2 * np.pi))
    heading = turn.cumsum() - turn / 2
    return np.append(0, (chord_m * np.exp(1j * heading)).cumsum())


def _crosses(road: Points) -> bool:
    spacing_m = float(np.abs(np.diff(road)).mean())
    stride = max(int(_CROSSING_SPACING_M / spacing_m), 1)
    points = road[::stride]
    first, second = np.nonzero(np.abs(points[:, None] - points) < _CROSSING_GAP_M)
    return bool((first - second).max() * stride * spacing_m > _CROSSING_APART_M)
