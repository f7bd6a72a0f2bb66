"""Our own network: dilated convolutions give each step a hazard of leaving the lane, which adds up along the road."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from roadrank.features.base import FeatureSet
from roadrank.networks.base import Network, Outputs, Standardise

# Beside the hazard, each step predicts what stand-in drivers would do there: see simulation/lessons.py.
TRACES = 9


class HazardNetwork(Network):
    def __init__(self, features: FeatureSet, width: int = 32, dilations: Sequence[int] = (1, 2, 4, 8, 1)) -> None:
        super().__init__()
        self.gap_steps = 1 + sum(dilations)
        self.seconds_channel = features.seconds_channel
        # Our own features come scaled already.
        self.standardise = Standardise(features.channels - 1) if features.seconds_channel is None else None
        # Two-dimensional with a height of 1, because onnxruntime's fastest convolutions take only those.
        self.stem = nn.Conv2d(features.channels, width, (1, 3), padding=(0, 1))
        self.blocks = nn.ModuleList(nn.Conv2d(width, width, (1, 3), padding=(0, d), dilation=(1, d)) for d in dilations)
        self.head = nn.Conv2d(width, 1 + TRACES, 1)

    def forward(self, steps: Tensor, places: Tensor) -> Outputs:
        weight = steps[:1]  # [1, row]
        inputs = torch.cat([weight, self.standardise(steps[1:].T).T * weight]) if self.standardise else steps
        hidden = self.stem(inputs[None, :, None]).relu()  # [1, width, 1, row]
        for block in self.blocks:
            hidden = (hidden + block(hidden)).relu()
        predicted = self.head(hidden).reshape(1 + TRACES, -1)

        hazard = _by_road(functional.softplus(predicted[0] - 5) * weight[0], places)  # [roads, steps]
        traces = _by_road((predicted[1:] * weight).T, places)  # [roads, steps, TRACES]
        total = hazard.sum(1) + 1e-6
        # 1 - exp(-total), in a form that keeps the digits of a small total, since ONNX has no expm1.
        risk = torch.where(total < 0.01, total * (1 - total / 2), 1 - torch.exp(-total))
        # How far each stand-in strays to the left, to the right, and on the whole. Padding strays by 0.
        strays = torch.cat([traces.amax(1), -traces.amin(1), ((traces * traces).sum(1) / 10).sqrt()], 1).relu()
        outputs = {"logit": total + risk.log(), "traits": strays, "hazard": hazard, "traces": traces}
        if self.seconds_channel is not None:
            step_s = _by_road(steps[self.seconds_channel], places)
            fails_here = hazard * torch.exp(-hazard.cumsum(1))  # up to a factor
            until_failure_s = (fails_here * step_s.cumsum(1)).sum(1) / (fails_here.sum(1) + 1e-30)
            outputs["drive_s"] = torch.stack([step_s.sum(1), until_failure_s], 1)
        return outputs


def _by_road(row: Tensor, places: Tensor) -> Tensor:
    """`row[places]`, as the plain Gather that onnxruntime runs several times faster than what indexing exports to."""
    return (
        functional.embedding(places, row) if row.dim() == 2 else functional.embedding(places, row[:, None]).squeeze(2)
    )
