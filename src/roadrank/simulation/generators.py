"""Random roads in the manner of SensoDat's test generators."""

from collections.abc import Callable

import numpy as np

from roadrank.arrays import Points
from roadrank.roads import spline

POINTS = 197
_MAX_CURVATURE = 0.075  # 1/m; the simulators reject sharper roads


def frenetic(rng: np.random.Generator) -> Points:
    """Control points 10 m apart, whose curvature wanders by bounded steps."""
    curvatures = [rng.uniform(-0.05, 0.05)]
    for _ in range(rng.integers(12, 23)):
        curvatures.append(rng.uniform(max(curvatures[-1] - 0.05, -0.07), min(curvatures[-1] + 0.05, 0.07)))
    return np.append(0, (10 * np.exp(10j * np.cumsum(curvatures))).cumsum())


def ambiegen(rng: np.random.Generator) -> Points:
    """A control point after each of a few moves: straight on, or an arc to the left or right."""
    heading, moves = 0.0, []
    for _ in range(rng.integers(3, 13)):
        if rng.random() < 0.35:
            moves.append(rng.uniform(5, 50) * np.exp(1j * heading))
        else:
            turn, radius_m = np.radians(rng.uniform(10, 85)) * rng.choice((-1, 1)), rng.uniform(17, 24)
            moves.append(2 * radius_m * abs(np.sin(turn / 2)) * np.exp(1j * (heading + turn / 2)))
            heading += turn
    return np.append(0, np.cumsum(moves))


GENERATORS: dict[str, Callable[[np.random.Generator], Points]] = {"ambiegen": ambiegen, "frenetic": frenetic}


def _crosses(road: Points) -> bool:
    marks = road[::4]
    apart = np.abs(np.subtract.outer(np.arange(len(marks)), np.arange(len(marks)))) > 10
    return bool((np.abs(marks[:, None] - marks)[apart] < 4).any())


def generate(generator: str, rng: np.random.Generator) -> Points:
    """A road that a simulator would accept, somewhere on a map."""
    while True:
        road = spline.through(GENERATORS[generator](rng), POINTS)
        chords = np.diff(road)
        curvature = np.angle(chords[1:] / chords[:-1]) / np.abs(chords[1:])
        if np.abs(curvature).max() <= _MAX_CURVATURE and 50 <= np.abs(chords).sum() <= 330 and not _crosses(road):
            return road * np.exp(2j * np.pi * rng.random()) + complex(*rng.uniform(50, 150, 2))
