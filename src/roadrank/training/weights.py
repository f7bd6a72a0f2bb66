"""Starting weights: read from a model file, and loaded into a network."""

import onnx
import torch

from roadrank.arrays import Floats
from roadrank.errors import require
from roadrank.networks.base import Network
from roadrank.networks.hazard import TRACES, HazardNetwork

Weights = dict[str, Floats]

# export.py wraps the network in a module, as its attribute `network`.
_PREFIX = "network."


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
    _match_head_counts(network, weights)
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


def _match_head_counts(network: Network, weights: Weights) -> None:
    """A hazard network is built with one head, and the weights may have more."""
    for path, module in network.named_modules():
        bias_name = f"{path}.head.bias" if path else "head.bias"
        if isinstance(module, HazardNetwork) and bias_name in weights:
            heads = len(weights[bias_name]) - TRACES
            module.keep_heads([0] * heads)
