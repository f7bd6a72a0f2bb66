"""One LSTM layer, as in ITEP4SDC, whose released model gives the defaults."""

from contextlib import nullcontext

import torch
from torch import Tensor, nn

from roadrank.features.base import FeatureSet
from roadrank.networks.base import Network, Outputs, Standardise, padded


class Lstm(Network):
    """Each direction is a forward LSTM, read at a road's last step, so padding has no effect."""

    def __init__(self, features: FeatureSet, cells: int = 220, bidirectional: bool = True) -> None:
        super().__init__()
        inputs = features.channels - 1  # `padded` drops the first, which is the step's weight
        directions = 2 if bidirectional else 1
        self.standardise = Standardise(inputs)
        self.directions = nn.ModuleList(nn.LSTM(inputs, cells) for _ in range(directions))
        self.head = nn.Linear(cells * directions, 1)

    def forward(self, steps: Tensor, places: Tensor) -> Outputs:
        """`places` [roads, steps] indexes each road's columns of `steps`, and is 0 past its end."""
        road = torch.arange(places.shape[0], device=places.device)
        step = torch.arange(places.shape[1], device=places.device)
        last_step = (places > 0).sum(1) - 1  # [roads]
        reversed_places = places.gather(1, (last_step[:, None] - step).clamp(min=0))
        summaries = []
        for lstm, order in zip(self.directions, (places, reversed_places), strict=False):
            values, _ = padded(steps, order)
            states = _states(lstm, self.standardise(values).transpose(0, 1))
            summaries.append(states[last_step, road])
        return {"logit": self.head(torch.cat(summaries, 1))[:, 0]}


def _states(lstm: nn.Module, values: Tensor) -> Tensor:
    """From [steps, roads, channels] to [steps, roads, cells]."""
    # cuDNN would cast to float16, whose gradients vanish unless the loss is scaled.
    with torch.autocast("cuda", enabled=False) if values.is_cuda else nullcontext():
        states, _ = lstm(values)
    return states
