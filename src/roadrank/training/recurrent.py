"""torch's recurrent layers as ONNX's own operators, for export.

Left to itself, torch exports only a process's first LSTM or GRU for roads of any length, and no
plain RNN. It unrolls the others over the steps of the example.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


@dataclass(frozen=True)
class _Operator:
    name: str
    gate_order: list[int]  # for each of ONNX's gates, its place among torch's
    attributes: dict[str, Any] = field(default_factory=dict)
    activation: str | None = None


# By the function that nn.LSTM, nn.GRU or nn.RNN calls.
_OPERATORS: dict[Callable[..., Any], _Operator] = {
    # torch has the gates input, forget, cell, output. ONNX has input, output, forget, cell.
    torch.lstm: _Operator("LSTM", [0, 3, 1, 2]),
    # torch has reset, update, new. ONNX has update, reset, new.
    torch.gru: _Operator("GRU", [1, 0, 2], {"linear_before_reset": 1}),
    torch.rnn_tanh: _Operator("RNN", [0], activation="Tanh"),
    torch.rnn_relu: _Operator("RNN", [0], activation="Relu"),
}


class RecurrentLayersAsOnnx(TorchFunctionMode):
    """Inside this context a recurrent layer computes nothing, and only records its operator."""

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func in _OPERATORS:
            return _stack_of_layers(_OPERATORS[func], *args)
        if func is torch._pack_padded_sequence:
            raise ValueError(
                "packed sequences have no ONNX form; run the layer on the padded roads, "
                "and read each road's output at its last step"
            )
        return func(*args, **(kwargs or {}))


def _stack_of_layers(
    operator: _Operator,
    values: Tensor,
    first_state: Tensor | Sequence[Tensor],
    weights: Sequence[Tensor],
    has_biases: bool,
    layer_count: int,
    dropout: float,
    training: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Tensor, ...]:
    """Takes the arguments of `torch.gru` or `torch.lstm`, and returns what that would."""
    directions = 2 if bidirectional else 1
    weights_each = 4 if has_biases else 2  # of each direction of each layer
    if len(weights) != layer_count * directions * weights_each:
        raise ValueError("ONNX's LSTM has no projection; put an nn.Linear in place of proj_size")
    by_direction = [
        weights[start : start + weights_each] for start in range(0, len(weights), weights_each)
    ]
    # An LSTM has a cell state beside the hidden one. Each is [layers * directions, roads, cells].
    first_states = [first_state] if isinstance(first_state, Tensor) else first_state

    if batch_first:
        values = values.transpose(0, 1)
    last_states_by_layer = []
    for layer in range(layer_count):
        of_layer = slice(layer * directions, (layer + 1) * directions)
        states = [state[of_layer] for state in first_states]
        values, last_states = _layer(operator, values, states, by_direction[of_layer])
        last_states_by_layer.append(last_states)
    if batch_first:
        values = values.transpose(0, 1)
    return values, *(torch.cat(states) for states in zip(*last_states_by_layer, strict=True))


def _layer(
    operator: _Operator,
    values: Tensor,
    first_states: list[Tensor],
    by_direction: list[Sequence[Tensor]],
) -> tuple[Tensor, list[Tensor]]:
    """From [steps, roads, channels] to [steps, roads, directions * cells], and the last states."""

    def in_onnx_order(of_directions: Sequence[Tensor]) -> Tensor:
        gates = torch.stack(list(of_directions)).chunk(len(operator.gate_order), dim=1)
        return torch.cat([gates[place] for place in operator.gate_order], dim=1)

    input_weights, state_weights, *biases = map(in_onnx_order, zip(*by_direction, strict=True))
    bias = torch.cat(biases, dim=1) if biases else None
    directions, _, cells = state_weights.shape
    steps, roads, _ = values.shape

    attributes = operator.attributes | {
        "hidden_size": cells,
        "direction": "bidirectional" if directions == 2 else "forward",
    }
    if operator.activation:
        attributes["activations"] = [operator.activation] * directions
    sequence_lengths = None  # as in torch, the layer also runs over padding
    shapes = [(steps, directions, roads, cells)] + [(directions, roads, cells)] * len(first_states)
    outputs, *last_states = torch.onnx.ops.symbolic_multi_out(
        operator.name,
        [values, input_weights, state_weights, bias, sequence_lengths, *first_states],
        attributes,
        dtypes=[values.dtype] * len(shapes),
        shapes=shapes,
    )
    return torch.cat(outputs.unbind(1), dim=2), last_states
