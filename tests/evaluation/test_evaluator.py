import csv
import itertools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from threading import Event

import grpc
import numpy as np
import pytest
from helpers import HOSTILE, free_port, page_in_browser, server, stored

from roadrank.protocol import messages
from roadrank.registry.connection import connect, experiment_id
from roadrank.roads.geometry import Roads

pytestmark = pytest.mark.slow  # each test starts a server and logs to MLflow


@pytest.fixture
def other_tool():
    """Starts tools that give `answer(ids, context)` for each suite."""
    started = []

    def start(answer, name="other"):
        def prioritize(cases, context):
            ids = [messages.SDCTestCase.FromString(case).testId for case in cases]
            yield from (
                messages.IdReply(testId=test_id).SerializeToString()
                for test_id in answer(ids, context)
            )

        calls = {
            "Name": grpc.unary_unary_rpc_method_handler(
                lambda *_: messages.NameReply(name=name).SerializeToString()
            ),
            "Initialize": grpc.stream_unary_rpc_method_handler(
                lambda oracles, _: (list(oracles), b"\x08\x01")[1]
            ),
            "Prioritize": grpc.stream_stream_rpc_method_handler(prioritize),
        }
        tool = grpc.server(
            ThreadPoolExecutor(8), [grpc.method_handlers_generic_handler("CompetitionTool", calls)]
        )
        port = tool.add_insecure_port("127.0.0.1:0")
        tool.start()
        started.append(tool)
        return f"--url=127.0.0.1:{port}"

    yield start
    for tool in started:
        tool.stop(0)


def test_every_tool_gets_the_same_seeded_suites_and_everything_is_kept(cli, results, other_tool):
    data = stored(results.take(np.arange(80)))
    with server() as address:
        arguments = [
            data,
            "--model",
            "shipped",
            "--url",
            address,
            other_tool(lambda ids, _: ids),
            "--selection",
        ]
        summary = cli("evaluate", *arguments, "--json").json
    ours, by_address, unchanged, random, ceiling = (tool["metrics"] for tool in summary["tools"])
    assert ours["apfd"] == by_address["apfd"] and unchanged["apfdc"] == random["apfdc"]
    assert (
        random["apfd"]["mean"] < ours["apfd"]["mean"] < ceiling["apfd"]["mean"]
        and ceiling["auc"]["min"] > 0.999
    )
    assert ours["faults_per_test"]["mean"] > 0 and "UNIMPLEMENTED" in next(
        iter(summary["tools"][2]["invalid"])
    )
    rows = list(csv.DictReader(Path(summary["folder"], "treatments.csv").read_text().splitlines()))
    assert len(rows) == 5 * (summary["suites"] - summary["suites_without_failure"])
    assert np.mean(
        [float(row["apfd"]) for row in rows if row["tool"] == "shipped"]
    ) == pytest.approx(ours["apfd"]["mean"])
    client = connect()
    (run,) = client.search_runs([experiment_id(client)], "tags.tool = 'shipped'")
    assert run.info.run_name == "evaluate shipped"
    assert run.data.params["seed"] == "0"
    assert run.data.params["selection"] == "True"
    assert {file.path for file in client.list_artifacts(run.info.run_id)} == {
        "report.html",
        "summary.json",
    }
    assert run.data.metrics["apfd_mean"] == ours["apfd"]["mean"]
    assert f"{ours['apfd']['mean']:.3f}" in cli("evaluate", data).out


def test_wrong_crashing_and_hanging_tools_are_counted_with_the_reason(cli, results, other_tool):
    released, turns = Event(), itertools.count()
    answers = {
        "left out an id": lambda ids, _: ids[1:],
        "repeated an id": lambda ids, _: itertools.cycle(ids),
        "an id that was not sent": lambda ids, _: ["new", *ids[1:]],
        "INTERNAL: broken": lambda ids, context: (
            context.abort(grpc.StatusCode.INTERNAL, "broken") if next(turns) % 2 else ids
        ),
        "time-outs in a row": lambda ids, _: released.wait(30) and ids,
    }
    urls = [other_tool(answer) for answer in answers.values()]
    tools = cli(
        "evaluate", stored(results.take(np.arange(30))), *urls, "--timeout", 1, "--json"
    ).json["tools"]
    released.set()
    for reason, tool in zip(answers, tools, strict=False):
        assert reason in next(iter(tool["invalid"]))
        assert tool["valid_share"] == pytest.approx(0.5 * ("broken" in reason), abs=0.05)
    assert (
        "no tool answers"
        in cli("evaluate", "set.parquet", "--url", f"127.0.0.1:{free_port()}", code=2).err
    )


def test_suites_without_failure_and_missing_durations(cli, results):
    rare = results.take(
        np.append(np.flatnonzero(~results.failed)[:36], np.flatnonzero(results.failed)[:3])
    )
    data = stored(replace(rare, duration_s=np.append(np.nan, rare.duration_s[1:])))
    left_out, scored = (
        cli("evaluate", data, *extra, "--json").json for extra in ([], ["--score-no-failure"])
    )
    assert left_out["suites_without_failure"] > 0
    assert (
        left_out["tools"][0]["metrics"]["apfd"]["max"]
        < 1
        == scored["tools"][0]["metrics"]["apfd"]["max"]
    )
    assert not {"apfdc", "first_fault_s", "last_fault_s"} & scored["tools"][0]["metrics"].keys()


def test_training_roads_are_left_out_or_else_declared(cli, trained, results):
    Path("ours.onnx").write_bytes(trained)
    unseen = cli(
        "evaluate", stored(results.take(np.arange(250))), "--model", "ours.onnx", "--json"
    ).json
    assert (
        unseen["tests"] < 80
        and unseen["tools"][0]["trained_on"] == 0
        and "Left out" in unseen["notes"][0]
    )
    assert (
        "too optimistic"
        in cli("evaluate", stored(results.take(np.arange(40))), "--model", "ours.onnx").out
    )


def test_the_pages_show_users_text_as_text_in_a_real_browser(cli, simulated, other_tool, tmp_path):
    tests = simulated.take(np.arange(40))
    data = stored(replace(tests, ids=HOSTILE + tests.ids, campaign=HOSTILE + tests.campaign))
    cli(
        "evaluate",
        data,
        "--model",
        "shipped",
        other_tool(lambda ids, _: ids, HOSTILE),
        "--out",
        "out",
    )
    cli("prioritize", data, "--plot", "out/roads.html")
    assert f"\"'{HOSTILE[:8]}" in Path("out/treatments.csv").read_text()
    for page, text in (
        ("report.html", "Evaluation on 40 simulated results"),
        ("roads.html", "The roads to run first"),
    ):
        dom = page_in_browser((tmp_path / "out" / page).as_uri())
        assert f"<title>{text}</title>" in dom and "&lt;img src=x" in dom and "<img" not in dom
        assert dom.count("<svg") >= 12 and "<script" not in dom and "http://" not in dom


def test_map_coordinates_score_as_local_ones_do(cli, results):
    local = results.take(np.arange(60))
    utm = local.with_roads(Roads(local.roads.points + 690_000 + 5_330_000j, local.roads.offsets))
    near, far = (
        cli("evaluate", stored(tests), "--json").json["tools"][0]["metrics"]
        for tests in (local, utm)
    )
    assert far["apfdc"] == pytest.approx(near["apfdc"], abs=1e-3)
