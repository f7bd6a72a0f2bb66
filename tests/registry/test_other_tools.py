"""Other tools' ONNX files. Those here have random weights, in the published tools' shapes."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from helpers import risks, wavy
from onnx import numpy_helper
from scipy.special import expit

import roadrank
from roadrank.errors import UserError
from roadrank.roads.geometry import Roads
from roadrank.training.importing.conversion import import_model
from roadrank.training.importing.tool import read_tool

SEGMENTS = """
net (float[BATCH, 196, 3] x) => (float[BATCH, 1] y) {
    size = Abs(x)
    both = Add(x, size)
    each = MatMul(both, w)
    mean = ReduceMean<axes = [1], keepdims = 0>(each)
    y = Sigmoid(mean)
}"""
OWN_POINTS = """
net (float[1, T, 4] seq, bool[1, T] valid, float[1, 4] whole) => (float[1] y) {
    mask = Cast<to = 1>(valid)
    size = Abs(seq)
    each = MatMul(size, w)
    total = MatMul(mask, each)
    of_road = MatMul(whole, w)
    both = Add(total, of_road)
    flat = Constant<value_ints = [1]>()
    y = Reshape(both, flat)
}"""
MINE = """
name: Mine
features: {_target_: roadrank.features.published.ToolSegments, values: [length_m, turn, dx_m]}
networks: [{output: chance_of_failing}]
"""


def write_network(path, text, seed=0, batch="N", opset=13, scale=0.3):
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : {opset}]>' + text.replace("BATCH", batch)
    )
    channels = 4 if "seq" in text else 3
    weights = np.random.default_rng(seed).normal(0, scale, (channels, 1)).astype(np.float32)
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    model.graph.node[0].doc_string = "a line of their source"
    onnx.save(model, path)
    return Path(path)


def run(path, *inputs):
    session = onnxruntime.InferenceSession(path)
    feeds = {
        taken.name: given[None].astype(bool if "bool" in taken.type else np.float32)
        for taken, given in zip(session.get_inputs(), inputs, strict=True)
    }
    return session.run(None, feeds)[0].item()


def chances(tool, path, roads):
    return expit(import_model(read_tool(tool), Path(path)).score(Roads.of(roads)).logit)


def uneven(seed):
    """197 unevenly spaced points, heading west, where the heading jumps by a full turn."""
    rng = np.random.default_rng(seed)
    heading = np.pi + 0.8 * np.sin(np.arange(196) / rng.uniform(10, 30))
    return np.append(0, (rng.uniform(0.6, 1.2, 196) * np.exp(1j * heading)).cumsum())


def differences(values):
    return np.diff(values, prepend=values[0])


ROADS = [uneven(seed) for seed in range(4)]


@pytest.mark.parametrize("batch, opset", [("N", 13), ("1", 11)])
def test_itep4sdc_scales_a_roads_own_points_and_gives_the_chance_of_passing(batch, opset):
    path = write_network("any name.onnx", SEGMENTS, batch=batch, opset=opset)
    expected = []
    for road in ROADS:
        turn = differences(np.unwrap(np.angle(np.diff(road))))
        curvature = 2 * np.sin(turn) / np.append(1, np.abs(road[2:] - road[:-2]))
        steps = np.column_stack([np.abs(np.diff(road)), np.degrees(turn), curvature])
        expected.append(1 - run(path, (steps - [0.8993, 0.0031, 0]) / [0.2285, 1.787, 0.03383]))
    assert chances("itep4sdc", path, ROADS) == pytest.approx(expected, abs=1e-3)


def test_eaglesemble_averages_three_files_of_which_one_is_scaled():
    names = ["mini_eagle.onnx", "mini_eagle_mk1.onnx", "mini_eagle_norm.onnx"]
    for seed, name in enumerate(names[:2]):
        write_network(name, SEGMENTS, seed, batch="1")
    with pytest.raises(UserError, match=r"needs mini_eagle_norm\.onnx"):
        chances("eaglesemble", names[0], ROADS)
    write_network(names[2], SEGMENTS, 2, batch="1", opset=17)
    expected = []
    for road in ROADS:
        length = np.abs(np.diff(road))
        jumping = differences(np.angle(np.diff(road)))
        steps = np.column_stack([length, jumping, jumping / length])
        scaled = (steps - [0.9041, -0.0034, -0.0036]) / [0.2241, 0.3782, 0.4349]
        expected.append(np.mean([*map(run, names, [steps, steps, scaled])]))
    for path in (names[1], "."):
        assert chances("eaglesemble", path, ROADS) == pytest.approx(expected, abs=1e-4)


def test_rte4sdc_sees_each_road_unpadded_and_finds_its_renamed_weights():
    path = write_network("whole.onnx", OWN_POINTS, scale=0.01)
    onnx.save(
        onnx.load(path), "new.onnx", save_as_external_data=True, location="old", size_threshold=0
    )
    Path("old").rename("new.onnx.data")
    roads = [wavy(40), wavy(150), wavy(90)]
    expected = []
    for road in roads:
        length = np.abs(np.diff(road))
        turn = differences(np.unwrap(np.angle(np.diff(road))))
        curvature = turn / length
        steps = np.column_stack([length, turn, curvature, differences(curvature)])
        sinuosity = length.sum() / abs(road[-1] - road[0])
        whole = [length.sum(), np.abs(curvature).mean(), np.abs(curvature).max(), sinuosity]
        expected.append(expit(run(path, steps, np.ones(len(steps)), np.array(whole))))
    assert chances("rte4sdc", "new.onnx", roads) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("tool, text", [("itep4sdc", SEGMENTS), ("rte4sdc", OWN_POINTS)])
def test_roads_of_any_length_get_an_answer(tool, text):
    repeated_points = wavy(150).repeat(2)[:197]
    roads = [np.array([0, 3 + 0j]), wavy(400, spacing_m=8), wavy(20_000), repeated_points]
    scores = chances(tool, write_network("net.onnx", text), roads)
    assert len(scores) == len(roads) and np.isfinite(scores).all()


def test_the_file_is_repeatable_and_holds_no_notes_or_paths(tmp_path):
    path = write_network(tmp_path / "net.onnx", SEGMENTS)
    first, second = (import_model(read_tool("itep4sdc"), path) for _ in range(2))
    assert first.onnx_bytes == second.onnx_bytes and first.training_roads_unknown
    assert b"their source" not in first.onnx_bytes
    assert tmp_path.name.encode() not in first.onnx_bytes


def test_a_users_description_can_put_channels_first_and_negate_a_logit():
    logits = SEGMENTS.replace("Sigmoid", "Identity")
    turned = logits.replace("196, 3] x)", "3, 196] t)").replace(
        "size =", "x = Transpose<perm = [0, 2, 1]>(t)\nsize ="
    )
    Path("plain.yaml").write_text(MINE)
    Path("turned.yaml").write_text(
        MINE.replace("chance_of_failing", "logit_of_passing, inputs: [steps_by_channel]")
    )
    plain = chances("plain.yaml", write_network("plain.onnx", SEGMENTS), ROADS)
    negated = chances("turned.yaml", write_network("turned.onnx", turned), ROADS)
    assert negated == pytest.approx(1 - plain, abs=1e-5)


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("name: Mine", "nome: Mine", "name"),
        ("name: Mine", "name: [", "mine.yaml"),
        ("name: Mine", "name: Mine\nset_up: moon", "the set-up is one of"),
        ("dx_m", "colour", "values must be"),
        (", dx_m", "", "does not fit"),
        ("roadrank.features.published.ToolSegments", "os.system", "needs the plug-in"),
        ("chance_of_failing", "risk", "chance_of_passing"),
        ("failing", "failing, mean: [0]", "needs 3 numbers"),
        ("failing", "failing, deviation: [1, 1, 0]", "greater than 0"),
        ("failing", "failing, inputs: [steps, mask]", "the network takes x"),
        ("failing", "failing, inputs: [road]", "no channels for a whole road"),
    ],
)
def test_a_mistake_in_a_description_is_named(old, new, message):
    Path("mine.yaml").write_text(MINE.replace(old, new))
    with pytest.raises(UserError, match=message):
        chances("mine.yaml", write_network("net.onnx", SEGMENTS), ROADS)


def test_a_file_that_is_not_what_the_description_says_is_refused():
    logits = write_network("logits.onnx", SEGMENTS.replace("Sigmoid", "Identity"), scale=30)
    with pytest.raises(UserError, match="is it a logit"):
        chances("itep4sdc", logits, ROADS)
    Path("text.onnx").write_text("version https://git-lfs")
    with pytest.raises(UserError, match="not a usable ONNX file"):
        chances("itep4sdc", "text.onnx", ROADS)
    with pytest.raises(UserError, match="give eaglesemble, itep4sdc, rte4sdc or a YAML file"):
        read_tool("roadfury")


def test_weights_outside_the_files_folder_are_not_read():
    model = onnx.load(write_network("net.onnx", SEGMENTS))
    onnx.save(model, "net.onnx", save_as_external_data=True, location="private", size_threshold=0)
    model.graph.initializer[0].external_data[0].value = "../private"
    Path("download").mkdir()
    Path("download/net.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(UserError, match="not a usable ONNX file"):
        chances("itep4sdc", "download/net.onnx", ROADS)


@pytest.mark.slow
def test_it_is_registered_once_judged_and_served_but_not_trained_on(cli, results_file):
    path = write_network("net.onnx", SEGMENTS)
    for is_new in (True, False):
        registered = cli("models", "register", path, "--tool", "itep4sdc", "--json").json
        assert (registered["challenger"], registered["new"]) == ("models:/roadrank/1", is_new)
    assert "unknown roads" in cli("models", "show", 1).out
    assert "ITEP4SDC" in cli("models", "list").out

    verdict = cli("promote", 1, "--data", results_file, "--force", "a trial", "--json").json
    passed = {check["name"]: check["passed"] for check in verdict["checks"]}
    assert passed["valid"] and "gain" in passed
    tests = roadrank.read(results_file)
    expected = chances("itep4sdc", path, list(tests.roads))
    assert risks(roadrank.load(), tests) == pytest.approx(expected)

    cli("train", f"data.path={results_file}", "init=1", code=2)
    cli("train", f"data.path={results_file}", "model=ensemble", "model.members=[1,shipped]", code=2)
