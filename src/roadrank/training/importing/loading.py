"""Reading another tool's ONNX file, so that its graph can become a part of ours."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner
import onnx.version_converter
from onnx.external_data_helper import load_external_data_for_model

from roadrank.errors import UserError
from roadrank.text.escaping import one_line

# From this version on, the operators that graph.py uses take their axes as an input.
_MIN_OPSET = 13


def load_networks(files: list[Path]) -> tuple[list[onnx.GraphProto], int]:
    """Each file's graph, with its weights inside it, and the operator set that they now share."""
    models = [_load(file) for file in files]
    opset = max(_MIN_OPSET, *map(_opset_of, models))
    graphs = []
    for file, model in zip(files, models, strict=True):
        if _opset_of(model) != opset:
            try:
                model = onnx.version_converter.convert_version(model, opset)
            except (RuntimeError, onnx.version_converter.ConvertError) as error:
                raise UserError(
                    f"{file} cannot be brought to ONNX opset {opset}; export it with that opset"
                ) from error
        _remove_notes(model.graph)
        graphs.append(model.graph)
    return graphs, opset


def _load(file: Path) -> onnx.ModelProto:
    try:
        model = onnx.load_from_string(file.read_bytes())
        _follow_renamed_weights(model, file)
        load_external_data_for_model(model, str(file.parent))  # refuses a path out of the folder
        onnx.checker.check_model(model)
        return onnx.inliner.inline_local_functions(model)
    except Exception as error:  # protobuf's and ONNX's errors have no common base
        raise UserError(f"{file} is not a usable ONNX file: {one_line(str(error))}") from error


def _follow_renamed_weights(model: onnx.ModelProto, file: Path) -> None:
    """A model that was renamed with its FILE.data, as RTE4SDC was, still names the old one."""
    renamed = file.with_name(f"{file.name}.data")
    for tensor in model.graph.initializer:
        for entry in tensor.external_data:
            is_missing = entry.key == "location" and not (file.parent / entry.value).exists()
            if is_missing and renamed.is_file():
                entry.value = renamed.name


def _opset_of(model: onnx.ModelProto) -> int:
    versions = [opset.version for opset in model.opset_import if opset.domain in ("", "ai.onnx")]
    return max(versions, default=_MIN_OPSET)


def _remove_notes(graph: onnx.GraphProto) -> None:
    """An exporter leaves stack traces in them, with lines of the tool's source and its paths."""
    for part in _parts(graph):
        part.ClearField("doc_string")
        part.ClearField("metadata_props")


def _parts(graph: onnx.GraphProto) -> Iterator[Any]:
    yield from (graph, *graph.node, *graph.input, *graph.output)
    yield from (*graph.value_info, *graph.initializer)
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _parts(attribute.g)
