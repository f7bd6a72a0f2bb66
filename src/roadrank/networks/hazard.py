"""Our own network. Dilated convolutions give each step a hazard of leaving the lane.

The hazards add up along the road, and the chance of failing is 1 - exp(-their sum). Stored weights
depend on the constants here, which were set by judgement and not measured.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from roadrank.features.base import FeatureSet
from roadrank.networks.base import Network, Outputs, Standardise

# Each step also predicts what stand-in drivers would do there: see simulation/panel.py.
TRACES = 24
# An untrained step has a hazard of about exp(-5), so a road of 50 steps starts at a risk of 0.3.
_HAZARD_SHIFT = 5
# For each unit of the curvature channel beyond the corner threshold: failure is nearly certain.
_CORNER_HAZARD = 40.0
# The optimiser moves each weight by about the learning rate a step. This factor lets a short
# fine-tuning change the corner hazard severalfold.
_CORNER_WEIGHT_GAIN = 30
# Brings the summed squares of a trace over a usual road to about 1.
_SQUARES_SCALE = 10


class _ResidualConvolution(nn.Conv2d):
    """Gives `x + convolution(x)` as one convolution, whose kernel has the identity added.

    onnxruntime then fuses it with the ReLU, and keeps its fast memory layout from block to block.
    """

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__(width, width, (1, 3), padding=(0, dilation), dilation=(1, dilation))

    def forward(self, input: Tensor) -> Tensor:
        identity = torch.eye(self.in_channels, device=input.device)[:, :, None, None]
        kernel = self.weight + functional.pad(identity, (1, 1))  # at the middle of three taps
        return functional.conv2d(input, kernel, self.bias, 1, self.padding, self.dilation)


class HazardNetwork(Network):
    """The rows of its last layer are the first head's hazard, the traces, and the other heads'."""

    trace_scale: Tensor

    def __init__(
        self, features: FeatureSet, width: int = 32, dilations: Sequence[int] = (1, 2, 4, 8, 1)
    ) -> None:
        super().__init__()
        self.gap_steps = 1 + sum(dilations)
        self.seconds_channel = features.seconds_channel
        # Our own features, which alone have seconds, come scaled already.
        is_scaled = features.seconds_channel is not None
        self.standardise = None if is_scaled else Standardise(features.channels - 1)
        # Two-dimensional with a height of 1: onnxruntime's fastest convolutions take only those.
        self.stem = nn.Conv2d(features.channels, width, (1, 3), padding=(0, 1))
        self.blocks = nn.ModuleList(_ResidualConvolution(width, dilation) for dilation in dilations)
        self.head = nn.Conv2d(width, 1 + TRACES, 1)
        # Brings the traces to a like size in their summaries. Pre-training sets it.
        self.register_buffer("trace_scale", torch.ones(TRACES))
        # Beyond the bends that it has seen a network guesses, so a corner gets a hazard of its own.
        # That stays high unless the head's training results hold corners that pass.
        self.corners = features.corners
        self.corner_weight = nn.Parameter(torch.zeros(1)) if self.corners else None

    @property
    def trace_count(self) -> int:
        return len(self.trace_scale)

    @property
    def head_count(self) -> int:
        return self.head.out_channels - self.trace_count

    def keep_heads(self, heads: Sequence[int]) -> None:
        """Leaves the network with these of its heads, in this order. A head may be repeated."""
        self._keep_rows(heads, range(self.trace_count))
        if self.corner_weight is not None:
            self.corner_weight = nn.Parameter(self.corner_weight.detach()[list(heads)])

    def keep_traces(self, traces: Sequence[int]) -> None:
        """The same for its traces."""
        self._keep_rows(range(self.head_count), traces)
        self.trace_scale = self.trace_scale[list(traces)]

    def _keep_rows(self, heads: Sequence[int], traces: Sequence[int]) -> None:
        hazard_rows = [self.trace_count + head if head else 0 for head in heads]
        trace_rows = [1 + trace for trace in traces]
        rows = hazard_rows[:1] + trace_rows + hazard_rows[1:]
        assert self.head.bias is not None
        self.head.out_channels = len(rows)
        self.head.weight = nn.Parameter(self.head.weight.detach()[rows])
        self.head.bias = nn.Parameter(self.head.bias.detach()[rows])

    def scale_corner_hazard(self, head: int, factor: float) -> None:
        assert self.corner_weight is not None
        with torch.no_grad():
            self.corner_weight[head] += math.log(factor) / _CORNER_WEIGHT_GAIN

    def forward(self, steps: Tensor, places: Tensor, head: Tensor | None = None) -> Outputs:
        """Written in few operations: on a small suite, each costs more to start than to run."""
        weight = steps[:1]
        if self.standardise:
            steps = torch.cat([weight, self.standardise(steps[1:].T).T * weight])
        hidden = self.stem(steps.reshape(1, self.stem.in_channels, 1, -1)).relu()
        for block in self.blocks:
            hidden = block(hidden).relu()  # [1, width, 1, row]
        predicted = self.head(hidden).reshape(self.head.out_channels, -1)

        first_hazard, trace_rows, other_hazards = predicted.split(
            [1, self.trace_count, self.head_count - 1]
        )
        hazard_rows = torch.cat([first_hazard, other_hazards])
        step_hazards = _softplus(hazard_rows - _HAZARD_SHIFT) * weight
        if self.corners and self.corner_weight is not None:
            channel, threshold = self.corners
            excess = (steps[channel : channel + 1].abs() - threshold).relu()
            scale = _CORNER_HAZARD * torch.exp(_CORNER_WEIGHT_GAIN * self.corner_weight[:, None])
            step_hazards = step_hazards + excess * scale
        hazards = _by_road(step_hazards, places)  # [roads, steps, heads]
        traces = _by_road(trace_rows * weight, places)  # [roads, steps, traces]
        logits = _logit_of_failing(hazards.sum(1))
        hazard = _of_head(hazards, head)
        outputs = {
            "logit": _of_head(logits, head),
            "logits": logits,
            "hazard": hazard,
            "hazards": hazards,
            "traces": traces,
        }
        if self.training:  # no loss needs the rest
            return outputs

        outputs["traits"] = _trace_summaries(traces) * self.trace_scale.repeat(3)
        if self.head_count > 1:
            outputs["driver_logits"] = logits
        if self.seconds_channel is not None:
            seconds = steps[self.seconds_channel : self.seconds_channel + 1]
            outputs["drive_s"] = _driving_seconds(_by_road(seconds, places).squeeze(2), hazard)
        return outputs


def _by_road(row: Tensor, places: Tensor) -> Tensor:
    """From [channels, row] to [roads, steps, channels].

    This is `row.T[places]`, but exports as a Gather, which onnxruntime runs several times faster.
    """
    return functional.embedding(places, row.T)


def _of_head(values: Tensor, head: Tensor | None) -> Tensor:
    """From [roads, ..., heads] to [roads, ...]."""
    if head is None:
        return values[..., 0]
    if len(head) == 1:
        return values.index_select(-1, head).squeeze(-1)
    return values[torch.arange(len(head), device=head.device), ..., head]


def _logit_of_failing(total_hazard: Tensor) -> Tensor:
    total_hazard = total_hazard + 1e-6
    # This is 1 - exp(-total), in a form that keeps the digits of a small total. ONNX has no expm1.
    half = torch.tanh(total_hazard / 2)
    risk = 2 * half / (1 + half)
    return total_hazard + risk.log()


def _trace_summaries(traces: Tensor) -> Tensor:
    """How far each stand-in strays to the left, to the right, and overall. Padding strays by 0."""
    left = traces.amax(1)
    right = -traces.amin(1)
    overall = ((traces * traces).sum(1) / _SQUARES_SCALE).sqrt()
    return torch.cat([left, right, overall], 1).relu()


def _driving_seconds(step_s: Tensor, hazard: Tensor) -> Tensor:
    """[roads, 2]: the planned seconds to the end, and the expected seconds to a failure."""
    fails_here = hazard * torch.exp(-hazard.cumsum(1))  # up to a factor
    until_failure_s = (fails_here * step_s.cumsum(1)).sum(1) / (fails_here.sum(1) + 1e-30)
    return torch.stack([step_s.sum(1), until_failure_s], 1)


def _softplus(values: Tensor) -> Tensor:
    if not torch.onnx.is_in_onnx_export():
        return functional.softplus(values)
    # onnxruntime's Softplus is not vectorised, and took a fifth of the network's time. The plain
    # formula loses a small value's digits, which these bounds on it restore.
    exponential = values.clamp(max=80).exp()  # float32 overflows at 88
    at_most = torch.minimum((1 + exponential).log(), exponential)
    at_least = torch.maximum(exponential / (1 + exponential), values)
    return torch.maximum(at_most, at_least)
