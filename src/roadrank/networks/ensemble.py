"""The mean risk of several networks, each trained on its own."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn

from roadrank.features.base import FeatureSet
from roadrank.networks.base import Network, Outputs, build, head_count, run


class Ensemble(Network):
    def __init__(self, features: FeatureSet, members: Sequence[Mapping[str, Any]]) -> None:
        super().__init__()
        networks = [build(member, features) for member in members]
        self.gap_steps = max(network.gap_steps for network in networks)
        self.members = nn.ModuleList(networks)

    @property
    def drivers(self) -> int:
        return max(map(head_count, self.members))

    def forward(self, steps: Tensor, places: Tensor, driver: Tensor | None = None) -> Outputs:
        each = [run(cast(Network, member), steps, places, driver) for member in self.members]
        shared = {
            name: torch.stack([outputs[name] for outputs in each])
            for name in ("logit", "driver_logits", "traits", "drive_s", "hazard")
            if all(name in outputs for outputs in each)
        }
        return {
            name: _mean_risk(values) if "logit" in name else values.mean(0)
            for name, values in shared.items()
        }


def _mean_risk(logits: Tensor) -> Tensor:
    odds = logits.clamp(-20, 20).exp()
    return ((odds / (1 + odds)).sum(0) / (1 / (1 + odds)).sum(0)).log()
