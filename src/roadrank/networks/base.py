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
    """Takes the feature set, then its settings as keyword arguments. A ValueError refuses them.

    `forward(steps, places)` takes the two arrays of `features.base.pack` and returns a dict. Only
    `logit` is required. The keys are the output names of stored model files, so they never change.

    - `logit` [roads]: the log odds of failing.
    - `traits` [roads, k]: other figures of each road, which adaptation to a history may weigh.
    - `drive_s` [roads, 2]: the planned seconds of driving if the run passes, and if it fails.
    - `hazard` [roads, steps]: the risk along the road, for plots.

    A network whose `head_count` is over 1 has a head for each set-up. It takes a third input, the
    head of each road or one head for all, and also returns `driver_logits` [roads, heads].
    """

    gap_steps = 1  # how far along the row of steps the network looks, if it works on that row

    def forward(self, steps: Tensor, places: Tensor) -> Outputs:
        raise NotImplementedError


def build(settings: Mapping[str, Any], features: FeatureSet) -> Network:
    """Builds a network from a `model` config: `_target_`, and the keyword arguments.

    The target may be any installed class.
    """
    plugins.add_to_path()
    target = str(settings.get("_target_"))
    try:
        kind = pkgutil.resolve_name(target)
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        message = f"{target} is neither installed nor in {plugins.folder()}: {error}"
        raise UserError(message) from error
    is_module = isinstance(kind, type) and issubclass(kind, nn.Module)
    require(is_module, f"{target} is not a torch module")

    arguments = {name: value for name, value in settings.items() if name != "_target_"}
    try:
        network: Network = kind(features, **arguments)
    except (TypeError, ValueError, RuntimeError) as error:
        message = f"{kind.__name__} with {type(features).__name__} features: {error}"
        raise UserError(message) from error
    network.gap_steps = getattr(network, "gap_steps", Network.gap_steps)
    return network


def head_count(network: nn.Module) -> int:
    """A plug-in need not subclass `Network`, and has one head unless it says otherwise."""
    return int(getattr(network, "head_count", 1))


def run(network: Network, steps: Tensor, places: Tensor, head: Tensor | None = None) -> Outputs:
    """Calls any network, passing `head` only to one that has several."""
    if head_count(network) > 1:
        return network(steps, places, head)
    return network(steps, places)


def padded(steps: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
    """[roads, steps, channels] without the weight, and [roads, steps], false for padding."""
    return steps[1:].T[places], places > 0


class Standardise(nn.Module):
    """Scales the last axis by the training roads' mean and deviation.

    Training from scratch calls `fit`.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("deviation", torch.ones(channels))

    def fit(self, steps: Tensor) -> None:
        """`steps` is [channels, steps], with the weight first."""
        values = steps[1:]
        deviation = values.std(1)
        varies = deviation > 1e-6
        self.mean.copy_(values.mean(1))
        self.deviation.copy_(torch.where(varies, deviation, 1))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.deviation
