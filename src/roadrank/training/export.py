"""A network as one ONNX file, refused unless it computes what torch does."""

import contextlib
import copy
import logging
import sys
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

logging.getLogger("torch.onnx").setLevel(logging.ERROR)

_SERVED = ("logit", "driver_logits", "traits", "drive_s", "hazard")
_EXAMPLE_M = [90, 150, 210]
_CHECKS_M = [[130], [6, 45], [1500, 300, 20, 75, 110], list(range(60, 260, 5))]
_TOLERANCE = 2e-3


class _Served(nn.Module):
    def __init__(self, network: Network, names: list[str]) -> None:
        super().__init__()
        self.network, self.names = network, names

    def forward(
        self, steps: Tensor, places: Tensor, driver: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        outputs = run(self.network, steps, places, driver)
        return tuple(outputs[name] for name in self.names)


def export(network: Network, card: Card) -> bytes:
    network, features = copy.deepcopy(network).cpu().eval(), feature_set(card.features)
    example = _inputs(features, network, _EXAMPLE_M)
    served = _Served(
        network, [name for name in _SERVED if name in run(network, *example.values())]
    ).eval()
    dynamic = torch.export.Dim.DYNAMIC
    shapes = (
        {1: dynamic},
        {0: dynamic} if features.fixed_steps else {0: dynamic, 1: dynamic},
        None,
    )
    try:
        # Unoptimised, the weights keep their names and can start another model. onnxruntime optimises as it loads.
        with contextlib.redirect_stdout(sys.stderr):
            program = torch.onnx.export(
                served,
                tuple(example.values()),
                input_names=list(example),
                output_names=served.names,
                dynamic_shapes=shapes[: len(example)],
                dynamo=True,
                optimize=False,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise UserError(f"{type(network).__name__} cannot be exported to ONNX: {cause}") from error
    assert program is not None
    proto = program.model_proto
    graph = proto.graph
    parts: list[Any] = [
        graph,
        *graph.node,
        *graph.input,
        *graph.output,
        *graph.value_info,
        *graph.initializer,
    ]
    for part in parts:
        del part.metadata_props[:]  # stack traces, with the paths of whoever trained it
    model = with_card(proto.SerializeToString(), card)
    _check_parity(served, features, model)
    return model


def with_card(model: bytes, card: Card) -> bytes:
    proto = onnx.load_from_string(model)
    onnx.helper.set_model_props(proto, card.to_metadata())
    return bytes(proto.SerializeToString())


@torch.no_grad()
def _check_parity(served: _Served, features: FeatureSet, model: bytes) -> None:
    """An export can succeed with a size frozen into it, so this uses other batch sizes and lengths."""
    session = session_for(model)
    for lengths_m in _CHECKS_M:
        inputs = _inputs(features, served.network, lengths_m)
        places = inputs["places"]
        refusal = f"the export is refused: on {places.shape[0]} roads of up to {places.shape[1]} steps, ONNX"
        try:
            actual = session.run(None, {name: values.numpy() for name, values in inputs.items()})
        except Exception as error:  # onnxruntime's errors have no common base
            raise UserError(f"{refusal} fails: {str(error).splitlines()[0]}") from error
        for name, got, wanted in zip(served.names, actual, served(**inputs), strict=True):
            if got.shape != wanted.shape or not np.allclose(
                got, wanted.numpy(), _TOLERANCE, _TOLERANCE
            ):
                raise UserError(f"{refusal} and torch differ in {name}")


def _inputs(features: FeatureSet, network: Network, lengths_m: list[int]) -> dict[str, Tensor]:
    headings = [
        np.sin(np.arange(length_m) / (18 + number)) for number, length_m in enumerate(lengths_m)
    ]
    roads = Roads.of([np.exp(1j * heading).cumsum() for heading in headings])
    steps, places = pack(features(trace(roads)), network.gap_steps)
    driver = (
        {"driver": torch.tensor([len(lengths_m) % count])}
        if (count := head_count(network)) > 1
        else {}
    )
    return {"steps": torch.from_numpy(steps), "places": torch.from_numpy(places)} | driver
