"""A pre-LN Transformer encoder, as in RoadFury, RTE4SDC and EagleSemble.

The default sizes are RTE4SDC's.
"""

from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from roadrank.features.base import FeatureSet
from roadrank.networks.base import Network, Outputs, Standardise, padded

# Attention costs the square of the steps, so it reads no further along a road. By judgement: this
# is over twice the points of SensoDat's roads.
MAX_STEPS = 512
# The deviation of learned embeddings at the start, as in BERT and the Vision Transformer.
_EMBEDDING_DEVIATION = 0.02
# Of the perceptrons for the whole road's figures and for the output. Set by judgement.
_ROAD_WIDTH = 32
_HEAD_WIDTH = 64


class Transformer(Network):
    """`heads` are those of its attention. It has one output for all set-ups."""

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
        self.max_steps = features.fixed_steps or MAX_STEPS
        self.has_padding = features.fixed_steps is None
        self.standardise = Standardise(features.channels - 1) if standardise else nn.Identity()
        self.embed = nn.Linear(self.step_channels, width)
        self.class_token = _embedding(1, 1, width) if pooling == "class_token" else None
        if positions == "learned":
            self.positions = _embedding(self.max_steps, width)
        else:
            self.register_buffer("positions", _sinusoids(self.max_steps, width))
        self.blocks = nn.ModuleList(
            _EncoderBlock(width, heads, feed_forward, dropout) for _ in range(layers)
        )
        self.norm = nn.LayerNorm(width)
        self.road = None
        summary_width = width
        if features.road_channels:
            self.road = _perceptron(features.road_channels, _ROAD_WIDTH, _ROAD_WIDTH, dropout)
            summary_width += _ROAD_WIDTH
        self.head = _perceptron(summary_width, _HEAD_WIDTH, 1, dropout)

    def forward(self, steps: Tensor, places: Tensor) -> Outputs:
        values, present = padded(steps, places[:, : self.max_steps])
        values = self.standardise(values)
        step = torch.arange(values.shape[1], device=values.device)
        hidden = self.embed(values[:, :, : self.step_channels]) + self.positions[step]
        if self.class_token is not None:
            hidden = torch.cat([self.class_token.expand(hidden.shape[0], -1, -1), hidden], 1)
            present = torch.cat([present[:, :1], present], 1)
        mask = present[:, None, None] if self.has_padding else None
        for block in self.blocks:
            hidden = block(hidden, mask)  # [roads, steps, width]
        hidden = self.norm(hidden)

        if self.class_token is not None:
            summary = hidden[:, 0]
        else:
            share = present / present.sum(1, keepdim=True)
            summary = (hidden * share[:, :, None]).sum(1)
        if self.road:
            road_figures = values[:, 0, self.step_channels :]
            summary = torch.cat([summary, functional.gelu(self.road(road_figures))], 1)
        return {"logit": self.head(summary)[:, 0]}


class _EncoderBlock(nn.Module):
    """Dropout acts only on each branch's output. On attention weights it would be slow to train."""

    def __init__(self, width: int, heads: int, feed_forward: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), _perceptron(width, feed_forward, width, dropout=0)
        )
        self.dropout = nn.Dropout(dropout)

    def forward(self, hidden: Tensor, mask: Tensor | None) -> Tensor:
        projected = self.project(hidden).unflatten(2, (3, self.heads, -1))
        # Each is [roads, heads, steps, width / heads].
        query, key, value = projected.permute(2, 0, 3, 1, 4).unbind()
        attended = _attend(query, key, value, mask, self.training)
        hidden = hidden + self.dropout(self.merge(attended.transpose(1, 2).flatten(2)))
        return hidden + self.dropout(self.feed_forward(hidden))


def _attend(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, training: bool
) -> Tensor:
    if query.is_cpu and query.dtype == torch.bfloat16:
        # Measured on a CPU with AVX-512 BF16: on heads this narrow, float32 takes half the time.
        with torch.autocast("cpu", enabled=False):
            return _attend(query.float(), key.float(), value.float(), mask, training)
    # On a GPU, the backward pass of the fused kernels is not deterministic.
    with sdpa_kernel(SDPBackend.MATH) if training and query.is_cuda else nullcontext():
        return functional.scaled_dot_product_attention(query, key, value, mask)


def _embedding(*shape: int) -> nn.Parameter:
    return nn.Parameter(_EMBEDDING_DEVIATION * torch.randn(*shape))


def _sinusoids(steps: int, width: int) -> Tensor:
    """[steps, width]: the original Transformer's position encoding."""
    frequencies = 1e4 ** (-torch.arange(0, width, 2) / width)
    angles = torch.arange(steps)[:, None] * frequencies
    return torch.stack([angles.sin(), angles.cos()], 2).flatten(1)


def _perceptron(inputs: int, hidden: int, outputs: int, dropout: float) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, hidden), nn.GELU(), nn.Dropout(dropout), nn.Linear(hidden, outputs)
    )
