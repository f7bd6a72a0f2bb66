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
        inputs = features.channels - 1
        directions = 2 if bidirectional else 1
        self.standardise = Standardise(inputs)
        self.directions = nn.ModuleList(nn.LSTM(inputs, cells) for _ in range(directions))
        self.head = nn.Linear(cells * directions, 1)

    def forward(self, steps: Tensor, places: Tensor) -> Outputs:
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
    if torch.onnx.is_in_onnx_export():
        return _states_in_onnx(lstm, values)
    # cuDNN would cast to float16, whose gradients vanish unless the loss is scaled.
    with torch.autocast("cuda", enabled=False) if values.is_cuda else nullcontext():
        states, _ = lstm(values)
    return states


def _states_in_onnx(lstm: nn.Module, values: Tensor) -> Tensor:
    """Uses ONNX's operator. torch's own freezes the length after a process's first export."""

    def in_onnx_order(name: str) -> Tensor:
        input_gate, forget_gate, cell_gate, output_gate = lstm.get_parameter(f"{name}_l0").chunk(4)
        return torch.cat([input_gate, output_gate, forget_gate, cell_gate])[None]

    cells = lstm.get_parameter("weight_hh_l0").shape[1]
    biases = torch.cat([in_onnx_order("bias_ih"), in_onnx_order("bias_hh")], 1)
    inputs = [values, in_onnx_order("weight_ih"), in_onnx_order("weight_hh"), biases]
    shape = (values.shape[0], 1, values.shape[1], cells)  # [steps, directions, roads, cells]
    states = torch.onnx.ops.symbolic(
        "LSTM", inputs, {"hidden_size": cells}, dtype=values.dtype, shape=shape
    )
    return states[:, 0]
