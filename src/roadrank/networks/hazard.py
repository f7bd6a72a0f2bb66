"""Our own network: dilated convolutions give each step a hazard of leaving the lane, which adds up along the road."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from roadrank.features.base import FeatureSet
from roadrank.networks.base import Network, Outputs, Standardise

# Beside the hazard, each step predicts what stand-in drivers would do there: see simulation/targets.py.
TRACES = 9
_CORNER_HAZARD = 40.0


class HazardNetwork(Network):
    def __init__(
        self, features: FeatureSet, width: int = 32, dilations: Sequence[int] = (1, 2, 4, 8, 1)
    ) -> None:
        super().__init__()
        self.gap_steps = 1 + sum(dilations)
        self.seconds_channel = features.seconds_channel
        # Our own features come scaled already.
        self.standardise = (
            Standardise(features.channels - 1) if features.seconds_channel is None else None
        )
        # Two-dimensional with a height of 1, because onnxruntime's fastest convolutions take only those.
        self.stem = nn.Conv2d(features.channels, width, (1, 3), padding=(0, 1))
        self.blocks = nn.ModuleList(
            nn.Conv2d(width, width, (1, 3), padding=(0, d), dilation=(1, d)) for d in dilations
        )
        self.head = nn.Conv2d(
            width, 1 + TRACES, 1
        )  # the first driver's hazard, the traces, any other drivers' hazards
        # Beyond the bends that it has seen a network guesses, so a corner gets a hazard of its own. That stays high
        # unless that driver's training results hold corners that pass.
        self.corners = features.corners
        self.corner_weight = nn.Parameter(torch.zeros(1)) if self.corners else None

    @property
    def drivers(self) -> int:
        return self.head.out_channels - TRACES

    def keep_heads(self, heads: Sequence[int]) -> None:
        """Leaves it with these of its drivers' heads, in this order. One that is named twice is copied."""
        first, *others = (TRACES + head if head else 0 for head in heads)
        rows = [first, *range(1, 1 + TRACES), *others]
        self.head.out_channels = len(rows)
        if self.corner_weight is not None:
            self.corner_weight = nn.Parameter(self.corner_weight.detach()[list(heads)])
        assert self.head.bias is not None
        self.head.weight, self.head.bias = (
            nn.Parameter(own.detach()[rows]) for own in (self.head.weight, self.head.bias)
        )

    def forward(self, steps: Tensor, places: Tensor, driver: Tensor | None = None) -> Outputs:
        """Written in few operations: on a small suite, each costs more to start than to run."""
        if self.standardise:
            steps = torch.cat([steps[:1], self.standardise(steps[1:].T).T * steps[:1]])
        hidden = self.stem(
            steps.reshape(1, self.stem.in_channels, 1, -1)
        ).relu()  # [1, width, 1, row]
        for block in self.blocks:
            hidden = (hidden + block(hidden)).relu()
        weight, predicted = steps[:1], self.head(hidden).reshape(self.head.out_channels, -1)
        seconds = (
            weight
            if self.seconds_channel is None
            else steps[self.seconds_channel : self.seconds_channel + 1]
        )
        step_hazards = _softplus(torch.cat([predicted[:1], predicted[1 + TRACES :]]) - 5) * weight
        if self.corners and self.corner_weight is not None:
            channel, sharpest = self.corners
            beyond = (steps[channel : channel + 1].abs() - sharpest).relu()
            step_hazards = step_hazards + beyond * (
                _CORNER_HAZARD * torch.exp(30 * self.corner_weight[:, None])
            )
        # `row[places]`, as a plain Gather, which onnxruntime runs several times faster than what indexing exports to.
        hazards = functional.embedding(places, step_hazards.T)  # [roads, steps, drivers]
        traces = functional.embedding(
            places, (predicted[1 : 1 + TRACES] * weight).T
        )  # [roads, steps, TRACES]

        totals = hazards.sum(1) + 1e-6
        half = torch.tanh(
            totals / 2
        )  # 2 half / (1 + half) is 1 - exp(-total), with the digits of a small total kept
        logits = totals + (2 * half / (1 + half)).log()
        hazard = _of_driver(hazards, driver)
        outputs = {
            "logit": _of_driver(logits, driver),
            "hazard": hazard,
            "hazards": hazards,
            "traces": traces,
        }
        if self.training:  # no loss needs the rest
            return outputs
        # How far each stand-in strays to the left, to the right, and on the whole. Padding strays by 0.
        strays = [traces.amax(1), -traces.amin(1), ((traces * traces).sum(1) / 10).sqrt()]
        outputs["traits"] = torch.cat(strays, 1).relu()
        if self.drivers > 1:
            outputs["driver_logits"] = logits
        if self.seconds_channel is not None:
            step_s = functional.embedding(places, seconds.T).squeeze(2)
            fails_here = hazard * torch.exp(-hazard.cumsum(1))  # up to a factor
            until_failure_s = (fails_here * step_s.cumsum(1)).sum(1) / (fails_here.sum(1) + 1e-30)
            outputs["drive_s"] = torch.stack([step_s.sum(1), until_failure_s], 1)
        return outputs


def _of_driver(values: Tensor, driver: Tensor | None) -> Tensor:
    """From [roads, ..., drivers] to [roads, ...]."""
    if driver is None:
        return values[..., 0]
    if len(driver) == 1:
        return values.index_select(-1, driver).squeeze(-1)
    return values[torch.arange(len(driver)), ..., driver]


def _softplus(values: Tensor) -> Tensor:
    if not torch.onnx.is_in_onnx_export():
        return functional.softplus(values)
    # onnxruntime's own is not vectorised, and takes a fifth of the time. The bounds keep a small value's digits.
    grown = values.clamp(max=80).exp()
    return torch.maximum(
        torch.minimum((1 + grown).log(), grown), torch.maximum(grown / (1 + grown), values)
    )
