"""One LSTM layer, as in ITEP4SDC."""

from contextlib import nullcontext

import torch
from torch import Tensor, nn

from roadrank.features.base import FeatureSet
from roadrank.networks.base import Network, Outputs, Standardise, padded


class Lstm(Network):
    """Each direction is a forward LSTM of its own, read at the road's last step, so that padding changes nothing."""

    def __init__(self, features: FeatureSet, cells: int = 220, bidirectional: bool = True) -> None:
        super().__init__()
        self.standardise = Standardise(features.channels - 1)
        self.directions = nn.ModuleList(
            nn.LSTM(features.channels - 1, cells) for _ in range(1 + bidirectional)
        )
        self.head = nn.Linear(cells * len(self.directions), 1)

    def forward(self, steps: Tensor, places: Tensor) -> Outputs:
        last = (places > 0).sum(1) - 1  # [roads]
        backwards = (last[:, None] - torch.arange(places.shape[1], device=places.device)).clamp(
            min=0
        )
        roads = torch.arange(places.shape[0], device=places.device)
        summaries = []
        for lstm, order in zip(
            self.directions, (places, places.gather(1, backwards)), strict=False
        ):
            values = self.standardise(padded(steps, order)[0]).transpose(
                0, 1
            )  # [steps, roads, channels]
            # cuDNN would cast to float16, whose gradients vanish unless the loss is scaled.
            with torch.autocast("cuda", enabled=False) if values.is_cuda else nullcontext():
                states = (
                    _as_onnx(lstm, values) if torch.onnx.is_in_onnx_export() else lstm(values)[0]
                )
            summaries.append(states[last, roads])
        return {"logit": self.head(torch.cat(summaries, 1))[:, 0]}


def _as_onnx(lstm: nn.Module, values: Tensor) -> Tensor:
    """ONNX's own operator. torch's translation freezes the length in all but a process's first export."""

    def reordered(name: str) -> Tensor:
        entry, forget, cell, output = lstm.get_parameter(f"{name}_l0").chunk(4)
        return torch.cat([entry, output, forget, cell])[None]

    cells = lstm.get_parameter("weight_hh_l0").shape[1]
    weights = [
        reordered("weight_ih"),
        reordered("weight_hh"),
        torch.cat([reordered("bias_ih"), reordered("bias_hh")], 1),
    ]
    shape = (values.shape[0], 1, values.shape[1], cells)
    states = torch.onnx.ops.symbolic(
        "LSTM", [values, *weights], {"hidden_size": cells}, dtype=values.dtype, shape=shape
    )
    return states[:, 0]
