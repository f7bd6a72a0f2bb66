"""Starting weights: read from a model file, and loaded into a network."""

import onnx
import torch

from roadrank.arrays import Floats
from roadrank.errors import require
from roadrank.networks.base import Network
from roadrank.networks.hazard import HazardNetwork

Weights = dict[str, Floats]

# export.py wraps the network in a module, as its attribute `network`.
_PREFIX = "network."
# Of a hazard network whose weights have no `trace_scale`, as in roadrank 0.2.0.
_UNSCALED_TRACES = 9


def read_weights(onnx_bytes: bytes) -> Weights:
    """By their names in the torch network, sorted."""
    weights = {
        tensor.name.removeprefix(_PREFIX): onnx.numpy_helper.to_array(tensor)
        for tensor in onnx.load_from_string(onnx_bytes).graph.initializer
        if tensor.name.startswith(_PREFIX)
    }
    return {name: weights[name] for name in sorted(weights)}


def load_weights(network: Network, weights: Weights, source: str | None) -> None:
    """`source` names the model that they came from, for the error if they do not fit."""
    _match_output_sizes(network, weights)
    misfit = f"the weights of {source} do not fit this version of its network"
    for name, _ in network.named_parameters():
        # Model format 1 has no weight for corners, so that one may keep its default.
        require(name in weights or name.endswith("corner_weight"), misfit)
    state = {}
    for name, default in network.state_dict().items():
        if name in weights:
            state[name] = torch.tensor(weights[name])
            if name.endswith("corner_weight"):
                # The shipped pre-trained weights have one for all their heads.
                state[name] = state[name].expand_as(default)
            require(state[name].shape == default.shape, misfit)
    network.load_state_dict(state, strict=False)


def _match_output_sizes(network: Network, weights: Weights) -> None:
    """A hazard network is built with one head. The weights may have more, and other traces."""
    for path, module in network.named_modules():
        prefix = f"{path}." if path else ""
        bias = weights.get(f"{prefix}head.bias")
        if isinstance(module, HazardNetwork) and bias is not None:
            scale = weights.get(f"{prefix}trace_scale")
            trace_count = _UNSCALED_TRACES if scale is None else len(scale)
            module.keep_traces([0] * trace_count)
            module.keep_heads([0] * (len(bias) - trace_count))
