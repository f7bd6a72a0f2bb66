"""What a feature set is, and how its steps are laid out for a network."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from roadrank.arrays import Floats, Ints, offsets_of, ranges
from roadrank.errors import UserError
from roadrank.roads.geometry import Trace
from roadrank.system import plugins


@dataclass(frozen=True)
class Steps:
    """The steps of several roads, back to back. Every road has at least one."""

    values: Floats  # [channels, steps], float32; channel 0 is the step's weight, 1 for a whole step
    counts: Ints  # [roads]


class Corners(NamedTuple):
    """Where a feature set shows a corner that no car can follow."""

    channel: int  # of signed curvature
    threshold: float  # a larger absolute value in that channel is a corner


class FeatureSet(ABC):
    """Turns roads into steps.

    A subclass takes its settings as keyword arguments, which a model file stores.
    """

    channels: int  # the weight included
    fixed_steps: int | None = None  # set if every road gets the same number of steps
    road_channels = 0  # this many of the last channels describe the whole road at every step
    seconds_channel: int | None = None  # a channel that estimates the time to drive each step

    @property
    def corners(self) -> Corners | None:
        return None

    @abstractmethod
    def __call__(self, traced: Trace) -> Steps: ...


def feature_set(settings: Mapping[str, Any]) -> FeatureSet:
    """Builds a feature set from a `features` config: `_target_`, and the keyword arguments."""
    kind = plugins.find(str(settings.get("_target_")), FeatureSet)  # type: ignore[type-abstract]
    arguments = {name: value for name, value in settings.items() if name != "_target_"}
    try:
        return kind(**arguments)
    except (TypeError, ValueError) as error:
        raise UserError(f"features: {error}") from error


def share_weights(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    """Whether a network trained with one `features` config also suits the other.

    `smooth` may differ, because it changes only sparse roads and corners.
    """
    return {**first, "smooth": None} == {**second, "smooth": None}


class Layout(NamedTuple):
    """Where the steps of several roads lie in one row."""

    step_places: Ints  # [steps]
    road_places: Ints  # [roads, longest road], padded with place 0, which is always empty
    row_size: int


def layout(counts: Ints, gap: int) -> Layout:
    """Leaves `gap` empty steps around each road, so that a convolution never mixes two roads."""
    bounds = offsets_of(counts + gap) + gap
    starts = bounds[:-1]
    step = np.arange(counts.max())
    road_places = (starts[:, None] + step) * (step < counts[:, None])
    return Layout(ranges(starts, counts), road_places, int(bounds[-1]))


def pack(steps: Steps, gap: int) -> tuple[Floats, Ints]:
    """A network's two inputs: the [channels, row size] row, and each road's places in it."""
    placed = layout(steps.counts, gap)
    row = np.zeros((len(steps.values), placed.row_size), np.float32)
    row[:, placed.step_places] = steps.values
    return row, placed.road_places
