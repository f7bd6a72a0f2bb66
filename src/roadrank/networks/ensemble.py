"""The mean risk of several networks, each trained on its own."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn

from roadrank.features.base import FeatureSet
from roadrank.networks.base import Network, Outputs, build, head_count, run

_LOGIT_OUTPUTS = ("logit", "driver_logits")
_OTHER_OUTPUTS = ("traits", "drive_s", "hazard")
_MAX_LOGIT = 20  # beyond this, a risk is 0 or 1 in float32, and the odds could overflow


class Ensemble(Network):
    """Gives the outputs that all of its members give."""

    def __init__(self, features: FeatureSet, members: Sequence[Mapping[str, Any]]) -> None:
        super().__init__()
        networks = [build(member, features) for member in members]
        self.gap_steps = max(network.gap_steps for network in networks)
        self.members = nn.ModuleList(networks)

    @property
    def head_count(self) -> int:
        return max(map(head_count, self.members))

    def forward(self, steps: Tensor, places: Tensor, head: Tensor | None = None) -> Outputs:
        by_member = [run(cast(Network, member), steps, places, head) for member in self.members]
        means = {}
        for name in _LOGIT_OUTPUTS + _OTHER_OUTPUTS:
            if all(name in outputs for outputs in by_member):
                values = torch.stack([outputs[name] for outputs in by_member])
                means[name] = _logit_of_mean(values) if name in _LOGIT_OUTPUTS else values.mean(0)
        return means


def _logit_of_mean(logits: Tensor) -> Tensor:
    """The logit of the members' mean risk. Members are along the first axis."""
    odds = logits.clamp(-_MAX_LOGIT, _MAX_LOGIT).exp()
    failing = (odds / (1 + odds)).sum(0)
    passing = (1 / (1 + odds)).sum(0)
    return (failing / passing).log()
