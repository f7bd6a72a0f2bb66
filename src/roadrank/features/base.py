"""What a feature set is, and how its steps are laid out for a network."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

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


class FeatureSet(ABC):
    """Turns roads into steps. A subclass takes its settings as keyword arguments, which a model file stores."""

    channels: int  # the weight included
    fixed_steps: int | None = None  # where every road gets the same number
    road_channels = (
        0  # this many of the last channels describe the whole road, and are the same at each step
    )
    seconds_channel: int | None = None  # a channel that estimates the time to drive each step

    @property
    def corners(self) -> tuple[int, float] | None:
        """A channel of signed curvature, and the size from which it shows a corner that no car can follow."""
        return None

    @abstractmethod
    def __call__(self, traced: Trace) -> Steps: ...


def feature_set(settings: Mapping[str, Any]) -> FeatureSet:
    """From a `features` config: `_target_`, and the keyword arguments."""
    kind = plugins.find(str(settings.get("_target_")), FeatureSet)  # type: ignore[type-abstract]
    try:
        return kind(**{name: value for name, value in settings.items() if name != "_target_"})
    except (TypeError, ValueError) as error:
        raise UserError(f"features: {error}") from error


def share_weights(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    """Whether a network for one `features` config suits the other. Smoothing changes only sparse and cornered roads."""
    return {**first, "smooth": None} == {**second, "smooth": None}


def layout(counts: Ints, gap: int) -> tuple[Ints, Ints, int]:
    """Places roads in one row, with `gap` empty steps around each, so that a convolution never mixes two.

    Returns the place of every step, the same as a [roads, longest] table, and the row's size. The table is padded with
    place 0, which is always empty.
    """
    bounds = offsets_of(counts + gap) + gap
    along = np.arange(counts.max())
    table = (bounds[:-1, None] + along) * (along < counts[:, None])
    return ranges(bounds[:-1], counts), table, int(bounds[-1])


def pack(steps: Steps, gap: int) -> tuple[Floats, Ints]:
    """A network's two inputs: the [channels, size] row, and the table of each road's places in it."""
    places, table, size = layout(steps.counts, gap)
    row = np.zeros((len(steps.values), size), np.float32)
    row[:, places] = steps.values
    return row, table
