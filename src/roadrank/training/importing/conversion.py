"""From a tool's description and its ONNX files to a model that has been tried on some roads."""

import hashlib
from dataclasses import asdict
from pathlib import Path

import numpy as np
import onnx

from roadrank.errors import UserError
from roadrank.features.base import FeatureSet, feature_set, pack
from roadrank.ranking.card import Card, Head
from roadrank.ranking.model import Model, session_for
from roadrank.results.conditions import requested_set_up
from roadrank.roads.geometry import Roads, trace
from roadrank.text.escaping import one_line
from roadrank.training.importing.graph import CHANCE, wrap
from roadrank.training.importing.loading import load_networks
from roadrank.training.importing.tool import ToolDescription

# Roads are gathered one by one, so the only empty step that is needed is the padding at place 0.
_GAP_STEPS = 1
# Of the winding roads that a model is tried on: the fewest possible, SensoDat's, and many.
_TRIAL_POINT_COUNTS = (2, 51, 197, 1000)
# onnxruntime's sigmoid can be off by a few units of float32's last place.
_CHANCE_TOLERANCE = 1e-5


def import_model(tool: ToolDescription, path: Path) -> Model:
    """`path` is one of the tool's ONNX files, or their folder. The result is repeatable."""
    files = tool.files(path)
    features = feature_set(tool.features)
    networks, opset = load_networks(files)
    try:
        proto = wrap(tool, features, networks, opset)
        onnx.helper.set_model_props(proto, _card(tool, files).to_metadata())
        onnx_bytes = proto.SerializeToString()
        _try_on_roads(onnx_bytes, features)
    except UserError as error:
        raise UserError(f"{path} does not fit the description of {tool.name}: {error}") from error
    return Model(onnx_bytes, str(path))


def _card(tool: ToolDescription, files: list[Path]) -> Card:
    networks = [
        asdict(network) | {"sha256": hashlib.sha256(file.read_bytes()).hexdigest()}
        for network, file in zip(tool.networks, files, strict=True)
    ]
    return Card(
        features=tool.features,
        network={},  # there is no torch module to rebuild, so nothing can be trained from it
        gap_steps=_GAP_STEPS,
        heads=[Head(requested_set_up(name=tool.set_up))],
        lineage={
            "tool": tool.name,
            "training_roads": "unknown",
            "origin": "real",
            "tool_networks": networks,
        },
    )


def _try_on_roads(onnx_bytes: bytes, features: FeatureSet) -> None:
    roads = []
    for count in _TRIAL_POINT_COUNTS:
        along_m = np.linspace(0, 180, count)
        roads.append(along_m + 15j * np.sin(along_m / 20))
    steps, places = pack(features(trace(Roads.of(roads))), _GAP_STEPS)
    try:
        (chances,) = session_for(onnx_bytes).run([CHANCE], {"steps": steps, "places": places})
    except Exception as error:  # onnxruntime's errors have no common base
        raise UserError(one_line(str(error))) from error
    if len(chances) != len(roads):
        raise UserError("a network's first output must be one number for each road")
    if not (np.abs(chances - 0.5) <= 0.5 + _CHANCE_TOLERANCE).all():
        raise UserError("its output is no chance from 0 to 1; is it a logit?")
