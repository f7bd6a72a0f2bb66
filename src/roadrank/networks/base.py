"""What a network is, and the parts that architectures share."""

import pkgutil
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from roadrank.errors import UserError, require
from roadrank.features.base import FeatureSet
from roadrank.system import plugins

Outputs = dict[str, Tensor]


class Network(nn.Module):
    """Takes the feature set, then its settings as keyword arguments; a ValueError refuses the combination.

    `forward(steps, places)` takes the two arrays of `features.base.pack` and returns a dict. Only `logit` [roads] is
    required. Serving also uses `traits` [roads, k] for adaptation, `drive_s` [roads, 2] for durations, and `hazard`
    [roads, steps] for plots.

    A network with a head for each of several `drivers` takes a third input: each road's driver, or one for all roads.
    It also returns `driver_logits` [roads, drivers].
    """

    gap_steps = (
        1  # how far along the row of steps the network looks, if it works on the row as it is
    )

    def forward(self, steps: Tensor, places: Tensor) -> Outputs:
        raise NotImplementedError


def build(settings: Mapping[str, Any], features: FeatureSet) -> Network:
    """From a `model` config: `_target_`, which may be any installed class, and the keyword arguments."""
    plugins.add_to_path()
    try:
        kind = pkgutil.resolve_name(target := str(settings.get("_target_")))
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        raise UserError(
            f"{target} is neither installed nor in {plugins.folder()}: {error}"
        ) from error
    require(
        isinstance(kind, type) and issubclass(kind, nn.Module), f"{target} is not a torch module"
    )
    try:
        network: Network = kind(
            features, **{name: value for name, value in settings.items() if name != "_target_"}
        )
    except (TypeError, ValueError, RuntimeError) as error:
        raise UserError(
            f"{kind.__name__} with {type(features).__name__} features: {error}"
        ) from error
    network.gap_steps = getattr(network, "gap_steps", Network.gap_steps)
    return network


def head_count(network: nn.Module) -> int:
    return int(getattr(network, "drivers", 1))


def run(network: Network, steps: Tensor, places: Tensor, driver: Tensor | None = None) -> Outputs:
    return network(steps, places, driver) if head_count(network) > 1 else network(steps, places)


def padded(steps: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
    """[roads, steps, channels] without the weight, and [roads, steps] that is true where a road has a step."""
    return steps[1:].T[places], places > 0


class Standardise(nn.Module):
    """Scales the last axis by the training roads' mean and deviation. Training from scratch calls `fit`."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("deviation", torch.ones(channels))

    def fit(self, steps: Tensor) -> None:
        """`steps` is [channels, steps], with the weight first."""
        deviation = steps[1:].std(1)
        self.mean.copy_(steps[1:].mean(1))
        self.deviation.copy_(torch.where(deviation > 1e-6, deviation, 1))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.deviation
