"""The mean risk of several networks, each trained on its own."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from roadrank.features.base import FeatureSet
from roadrank.networks.base import Network, Outputs, build


class Ensemble(Network):
    def __init__(self, features: FeatureSet, members: Sequence[Mapping[str, Any]]) -> None:
        super().__init__()
        networks = [build(member, features) for member in members]
        self.gap_steps = max(network.gap_steps for network in networks)
        self.members = nn.ModuleList(networks)

    def forward(self, steps: Tensor, places: Tensor) -> Outputs:
        each = [member(steps, places) for member in self.members]
        shared = [name for name in ("traits", "drive_s", "hazard") if all(name in outputs for outputs in each)]
        merged = {name: torch.stack([outputs[name] for outputs in each]).mean(0) for name in shared}
        odds = torch.stack([outputs["logit"] for outputs in each]).clamp(-20, 20).exp()
        return merged | {"logit": ((odds / (1 + odds)).sum(0) / (1 / (1 + odds)).sum(0)).log()}
