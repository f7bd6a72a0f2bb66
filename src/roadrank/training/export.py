"""A network as one ONNX file, which is refused unless it computes what torch does."""

import contextlib
import copy
import logging
import sys
import textwrap
import warnings
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from roadrank.errors import UserError
from roadrank.features.base import FeatureSet, feature_set, pack
from roadrank.networks.base import Network, head_count, run
from roadrank.ranking.card import Card
from roadrank.ranking.model import session_for
from roadrank.roads.geometry import Roads, trace
from roadrank.training.recurrent import RecurrentLayersAsOnnx

logging.getLogger("torch.onnx").setLevel(logging.ERROR)
# torch's recurrent layers keep a list of their own weights, which the exporter takes for a fault.
warnings.filterwarnings("ignore", r"The tensor attributes .*\._flat_weights")

# These names are part of the model format. The input `driver` is the number of a head, and the
# output `driver_logits` has a logit for each head.
_HEAD_INPUT = "driver"
_SERVED_OUTPUTS = ("logit", "driver_logits", "traits", "drive_s", "hazard")

# The exporter freezes any size of 1, so its example has several roads.
_EXAMPLE_LENGTHS_M = [90, 150, 210]
# Batches unlike the example: a single road, very short roads, very unequal ones, and many.
_CHECKED_LENGTHS_M = [[130], [6, 45], [1500, 300, 20, 75, 110], list(range(60, 260, 5))]
# Absolute and relative. Set by judgement: above float32's rounding, and too small to matter.
_PARITY_TOLERANCE = 2e-3
# By judgement: room for the reason, but not for the whole graph that some of torch's errors print.
_MAX_MESSAGE_LENGTH = 1000


class _ServedNetwork(nn.Module):
    """What the exporter traces. It gives the outputs that serving uses, as a tuple."""

    def __init__(self, network: Network, output_names: list[str]) -> None:
        super().__init__()
        self.network = network
        self.output_names = output_names

    def forward(
        self, steps: Tensor, places: Tensor, head: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        with RecurrentLayersAsOnnx():
            outputs = run(self.network, steps, places, head)
        return tuple(outputs[name] for name in self.output_names)


def export(network: Network, card: Card) -> bytes:
    network = copy.deepcopy(network).cpu().eval()
    features = feature_set(card.features)
    example = _inputs(features, network, _EXAMPLE_LENGTHS_M)
    outputs = run(network, *example.values())
    output_names = [name for name in _SERVED_OUTPUTS if name in outputs]
    served = _ServedNetwork(network, output_names).eval()

    proto = _to_onnx(served, features, example)
    _remove_stack_traces(proto.graph)
    model = with_card(proto.SerializeToString(), card)
    _check_parity(served, features, model)
    return model


def with_card(model: bytes, card: Card) -> bytes:
    proto = onnx.load_from_string(model)
    onnx.helper.set_model_props(proto, card.to_metadata())
    return bytes(proto.SerializeToString())


def _to_onnx(
    served: _ServedNetwork, features: FeatureSet, example: dict[str, Tensor]
) -> onnx.ModelProto:
    dynamic = torch.export.Dim.DYNAMIC
    dynamic_axes = {
        "steps": {1: dynamic},  # [channels, steps]
        "places": {0: dynamic} if features.fixed_steps else {0: dynamic, 1: dynamic},
        _HEAD_INPUT: None,
    }
    try:
        with contextlib.redirect_stdout(sys.stderr):
            program = torch.onnx.export(
                served,
                tuple(example.values()),
                input_names=list(example),
                output_names=served.output_names,
                dynamic_shapes=tuple(dynamic_axes[name] for name in example),
                dynamo=True,
                # Unoptimised, the weights keep their names and can start another model.
                # onnxruntime optimises the graph as it loads it.
                optimize=False,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        name = type(served.network).__name__
        cause = _whole_message(error.__cause__ or error)
        raise UserError(f"{name} cannot be exported to ONNX: {cause}") from error
    assert program is not None
    return program.model_proto


def _remove_stack_traces(graph: onnx.GraphProto) -> None:
    """They hold the paths of whoever trained the model."""
    parts: list[Any] = [graph, *graph.node, *graph.input, *graph.output]
    parts += [*graph.value_info, *graph.initializer]
    for part in parts:
        del part.metadata_props[:]


@torch.no_grad()
def _check_parity(served: _ServedNetwork, features: FeatureSet, model: bytes) -> None:
    """An export can succeed with a size frozen into it, so this tries other sizes."""
    session = session_for(model)
    for lengths_m in _CHECKED_LENGTHS_M:
        inputs = _inputs(features, served.network, lengths_m)
        roads, steps = inputs["places"].shape
        refusal = f"the export is refused: on {roads} roads of up to {steps} steps"
        try:
            from_onnx = session.run(None, {name: values.numpy() for name, values in inputs.items()})
        except Exception as error:  # onnxruntime's errors have no common base
            raise UserError(f"{refusal}, ONNX fails: {_whole_message(error)}") from error
        from_torch = run(served.network, *inputs.values())
        for name, actual in zip(served.output_names, from_onnx, strict=True):
            expected = from_torch[name]
            agree = actual.shape == expected.shape and np.allclose(
                actual, expected.numpy(), rtol=_PARITY_TOLERANCE, atol=_PARITY_TOLERANCE
            )
            if not agree:
                raise UserError(f"{refusal}, ONNX and torch differ in {name}")


def _inputs(features: FeatureSet, network: Network, lengths_m: list[int]) -> dict[str, Tensor]:
    """For winding roads of these lengths, in the order of the network's arguments."""
    roads = []
    for number, length_m in enumerate(lengths_m):
        bend_m = 18 + number  # arbitrary, so that each road differs
        heading = np.sin(np.arange(length_m) / bend_m)
        roads.append(np.exp(1j * heading).cumsum())
    steps, places = pack(features(trace(Roads.of(roads))), network.gap_steps)
    inputs = {"steps": torch.from_numpy(steps), "places": torch.from_numpy(places)}
    if head_count(network) > 1:
        # The head varies with the batch, so that a frozen one is noticed too.
        inputs[_HEAD_INPUT] = torch.tensor([len(lengths_m) % head_count(network)])
    return inputs


def _whole_message(error: BaseException) -> str:
    """As one line. torch often gives the reason only on the lines after its first."""
    return textwrap.shorten(str(error), _MAX_MESSAGE_LENGTH) or type(error).__name__
