"""A pre-LN Transformer encoder, as in RoadFury, RTE4SDC and EagleSemble."""

from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from roadrank.features.base import FeatureSet
from roadrank.networks.base import Network, Outputs, Standardise, padded

MAX_STEPS = 512  # attention grows with the square of the steps, so it reads no further along a road


class Transformer(Network):
    positions: Tensor

    def __init__(
        self,
        features: FeatureSet,
        width: int = 64,
        layers: int = 3,
        heads: int = 4,
        feed_forward: int = 256,
        dropout: float = 0.1,
        positions: str = "sinusoidal",
        pooling: str = "mean",
        standardise: bool = True,
    ) -> None:
        super().__init__()
        if width % heads or width % 2:
            raise ValueError(f"a width of {width} must be even, and divide among {heads} heads")
        if positions not in ("sinusoidal", "learned") or pooling not in ("mean", "class_token"):
            raise ValueError(
                "positions are sinusoidal or learned, and pooling is mean or class_token"
            )
        self.step_channels = features.channels - 1 - features.road_channels
        self.standardise = Standardise(features.channels - 1) if standardise else nn.Identity()
        self.embed = nn.Linear(self.step_channels, width)
        self.class_token = (
            nn.Parameter(0.02 * torch.randn(1, 1, width)) if pooling == "class_token" else None
        )
        self.reach = features.fixed_steps or MAX_STEPS
        if positions == "learned":
            self.positions = nn.Parameter(0.02 * torch.randn(self.reach, width))
        else:
            angles = torch.arange(self.reach)[:, None] * 1e4 ** (-torch.arange(0, width, 2) / width)
            self.register_buffer(
                "positions", torch.stack([angles.sin(), angles.cos()], 2).flatten(1)
            )
        self.blocks = nn.ModuleList(
            _Block(width, heads, feed_forward, dropout) for _ in range(layers)
        )
        self.norm = nn.LayerNorm(width)
        self.road = (
            _perceptron(features.road_channels, 32, 32, dropout) if features.road_channels else None
        )
        self.head = _perceptron(width + (32 if self.road else 0), 64, 1, dropout)
        self.masks = features.fixed_steps is None

    def forward(self, steps: Tensor, places: Tensor) -> Outputs:
        values, present = padded(steps, places[:, : self.reach])
        values = self.standardise(values)
        order = torch.arange(values.shape[1], device=values.device)
        hidden = (
            self.embed(values[:, :, : self.step_channels]) + self.positions[order]
        )  # [roads, steps, width]
        if self.class_token is not None:
            hidden = torch.cat([self.class_token.expand(hidden.shape[0], -1, -1), hidden], 1)
            present = torch.cat([present[:, :1], present], 1)
        for block in self.blocks:
            hidden = block(hidden, present[:, None, None] if self.masks else None)
        hidden, share = self.norm(hidden), present / present.sum(1, keepdim=True)
        summary = (
            hidden[:, 0] if self.class_token is not None else (hidden * share[:, :, None]).sum(1)
        )
        if self.road:
            summary = torch.cat(
                [summary, functional.gelu(self.road(values[:, 0, self.step_channels :]))], 1
            )
        return {"logit": self.head(summary)[:, 0]}


class _Block(nn.Module):
    """Dropout acts on each branch's output only: on attention weights it would take most of the time of training."""

    def __init__(self, width: int, heads: int, feed_forward: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), _perceptron(width, feed_forward, width, 0)
        )
        self.dropout = nn.Dropout(dropout)

    def forward(self, hidden: Tensor, present: Tensor | None) -> Tensor:
        # Each is [roads, heads, steps, width / heads].
        query, key, value = (
            self.project(hidden).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4).unbind()
        )
        # On a GPU, the backward pass of the fused kernels does not repeat.
        with sdpa_kernel(SDPBackend.MATH) if self.training and hidden.is_cuda else nullcontext():
            attended = functional.scaled_dot_product_attention(query, key, value, present)
        hidden = hidden + self.dropout(self.merge(attended.transpose(1, 2).flatten(2)))
        return hidden + self.dropout(self.feed_forward(hidden))


def _perceptron(inputs: int, hidden: int, outputs: int, dropout: float) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, hidden), nn.GELU(), nn.Dropout(dropout), nn.Linear(hidden, outputs)
    )
