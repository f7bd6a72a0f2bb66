"""An ONNX graph that takes our inputs, feeds a tool's networks, and gives our logit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnx.compose
from onnx import TensorProto, helper, numpy_helper

from roadrank.errors import UserError
from roadrank.features.base import FeatureSet
from roadrank.training.importing.tool import InputKind, ToolDescription, ToolNetwork

# An output beside the logit, by which a description is checked: the mean chance, before clipping.
CHANCE = "chance"

# A network's chance can be exactly 0 or 1, which has no logit. This is finer than float32 can tell
# from 1, so it ties no two chances near 1 that differ.
_SMALLEST_CHANCE = 1e-9


class _Builder:
    """The nodes of one graph. Each method adds some, and returns the name of their result."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []

    def add(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or f"{self.name}.{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def constant(self, value: Any, dtype: type = np.int64) -> str:
        return self.add("Constant", value=numpy_helper.from_array(np.array(value, dtype)))

    def include(self, graph: onnx.GraphProto, inputs: Sequence[str]) -> str:
        """Adds a whole graph, and returns its first output."""
        graph = onnx.compose.add_prefix_graph(graph, f"{self.name}.{len(self.nodes)}/")
        for given, taken in zip(inputs, _inputs_of(graph), strict=True):
            self.add("Cast", given, output=taken.name, to=taken.type.tensor_type.elem_type)
        self.nodes += graph.node
        self.weights += graph.initializer
        return str(graph.output[0].name)

    def graph(
        self, inputs: list[onnx.ValueInfoProto], outputs: list[onnx.ValueInfoProto]
    ) -> onnx.GraphProto:
        return helper.make_graph(self.nodes, self.name, inputs, outputs, self.weights)


def wrap(
    tool: ToolDescription, features: FeatureSet, networks: list[onnx.GraphProto], opset: int
) -> onnx.ModelProto:
    """`networks` has a graph for each network of the description."""
    main = _Builder("main")
    row = main.add("Transpose", "steps")  # [row size, channels]
    if features.fixed_steps and all(map(_takes_any_batch, networks)):
        steps = main.add("Gather", row, "places")  # [roads, steps, channels]
        chance = _mean_chance(main, steps, tool, features, networks)
    else:
        body = _for_one_road(row, tool, features, networks)
        chance = main.add("Scan", "places", body=body, num_scan_inputs=1)
    chance = main.add("Reshape", chance, main.constant([-1]), output=CHANCE)

    smallest = main.constant(_SMALLEST_CHANCE, np.float64)
    passing = main.add("Sub", main.constant(1, np.float64), chance)
    odds = main.add("Div", main.add("Max", chance, smallest), main.add("Max", passing, smallest))
    main.add("Log", main.add("Cast", odds, to=TensorProto.FLOAT), output="logit")

    inputs = [
        helper.make_tensor_value_info("steps", TensorProto.FLOAT, [features.channels, "row"]),
        helper.make_tensor_value_info("places", TensorProto.INT64, ["roads", "longest"]),
    ]
    outputs = [
        helper.make_tensor_value_info("logit", TensorProto.FLOAT, ["scores"]),
        helper.make_tensor_value_info(CHANCE, TensorProto.DOUBLE, ["scores"]),
    ]
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model_gen_version(main.graph(inputs, outputs), opset_imports=opsets)


def _for_one_road(
    row: str, tool: ToolDescription, features: FeatureSet, networks: list[onnx.GraphProto]
) -> onnx.GraphProto:
    """The body of a loop over the roads. A network then sees no padding, and a batch of one."""
    body = _Builder("road")
    is_step = body.add("Greater", "road_places", body.constant(0))  # place 0 is padding
    places = body.add("Compress", "road_places", is_step, axis=0)
    steps = body.add("Unsqueeze", body.add("Gather", row, places), body.constant([0]))
    chance = _mean_chance(body, steps, tool, features, networks)
    return body.graph(
        [helper.make_tensor_value_info("road_places", TensorProto.INT64, None)],
        [helper.make_tensor_value_info(chance, TensorProto.DOUBLE, None)],
    )


def _mean_chance(
    builder: _Builder,
    steps: str,
    tool: ToolDescription,
    features: FeatureSet,
    graphs: list[onnx.GraphProto],
) -> str:
    """From [roads, steps, channels] to each road's chance of failing, averaged over networks."""
    without_weight = _channels(builder, steps, 1, features.channels)
    chances = []
    for network, graph in zip(tool.networks, graphs, strict=True):
        _check_fit(network, graph, features)
        scaled = _scaled(builder, without_weight, network)
        inputs = [_input(builder, scaled, kind, features) for kind in network.inputs]
        chances.append(_chance_of_failing(builder, builder.include(graph, inputs), network))
    return builder.add("Div", builder.add("Sum", *chances), builder.constant(len(chances), float))


def _check_fit(network: ToolNetwork, graph: onnx.GraphProto, features: FeatureSet) -> None:
    names = [each.name for each in _inputs_of(graph)]
    if len(names) != len(network.inputs):
        raise UserError(
            f"the network takes {', '.join(names)}, but `inputs` is {', '.join(network.inputs)}"
        )
    if "road" in network.inputs and not features.road_channels:
        raise UserError("`inputs` has road, but the feature set has no channels for a whole road")
    for key, values in (("mean", network.mean), ("deviation", network.deviation)):
        if values is not None and len(values) != features.channels - 1:
            raise UserError(f"`{key}` needs {features.channels - 1} numbers, one for each channel")


def _scaled(builder: _Builder, steps: str, network: ToolNetwork) -> str:
    if network.mean is not None:
        steps = builder.add("Sub", steps, builder.constant(network.mean, np.float32))
    if network.deviation is not None:
        steps = builder.add("Div", steps, builder.constant(network.deviation, np.float32))
    return steps


def _input(builder: _Builder, steps: str, kind: InputKind, features: FeatureSet) -> str:
    """One input of a network, from the scaled steps without their weight."""
    channels = features.channels - 1
    step_channels = channels - features.road_channels
    if kind == "mask":
        roads_and_steps = builder.add(
            "Gather", builder.add("Shape", steps), builder.constant([0, 1])
        )
        return builder.add("Expand", builder.constant(1), roads_and_steps)
    if kind == "road":
        of_roads = _channels(builder, steps, step_channels, channels)
        return builder.add("Gather", of_roads, builder.constant(0), axis=1)  # any step has them
    of_steps = _channels(builder, steps, 0, step_channels)
    if kind == "steps_by_channel":
        return builder.add("Transpose", of_steps, perm=[0, 2, 1])
    return of_steps


def _channels(builder: _Builder, steps: str, start: int, stop: int) -> str:
    bounds = [builder.constant([start]), builder.constant([stop])]
    return builder.add("Slice", steps, *bounds, builder.constant([2]))


def _chance_of_failing(builder: _Builder, output: str, network: ToolNetwork) -> str:
    """In float64, so that large logits stay apart."""
    value = builder.add("Cast", output, to=TensorProto.DOUBLE)
    value = builder.add("Reshape", value, builder.constant([-1]))
    if network.output.startswith("logit"):
        value = builder.add("Sigmoid", value)
    if network.output.endswith("passing"):
        value = builder.add("Sub", builder.constant(1, np.float64), value)
    return value


def _inputs_of(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """Older exporters list the weights among the inputs."""
    weights = {tensor.name for tensor in graph.initializer}
    return [each for each in graph.input if each.name not in weights]


def _takes_any_batch(graph: onnx.GraphProto) -> bool:
    batch_axes = [
        axis for each in _inputs_of(graph) for axis in each.type.tensor_type.shape.dim[:1]
    ]
    return not any(axis.HasField("dim_value") for axis in batch_axes)
