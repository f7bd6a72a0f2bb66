"""A run is never dropped as a copy, nor counted twice, in silence."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ODD_FILES, ROOT, competition_tests, wavy, write_json

import roadrank
from roadrank.results import store

PAIRS = [[p.real, p.imag] for p in wavy(100).round(4).tolist()]


def run(**fields):
    return {"id": 1, "road_points": PAIRS, "test_outcome": "PASS"} | fields


def test_agreeing_reruns_in_separate_files_count_as_they_do_in_one(cli):
    nights = [run()] * 9 + [run(test_outcome="FAIL")]
    for number, night in enumerate(nights):
        write_json(f"nights/{number}.json", night)
    write_json("all.json", nights)
    apart, together = (
        cli("prioritize", "nights", "--history", where, "--json").json
        for where in ("nights", "all.json")
    )
    assert apart == together and apart["history"] == 10
    assert [(test["id"], round(test["risk"], 1)) for test in apart["tests"]] == [("1", 0.1)]
    described = cli("data", "describe", ODD_FILES / "reruns", "--json").json
    assert (described["tests"], described["failed"], described["distinct_roads"]) == (5, 1, 1)


@pytest.mark.parametrize(
    ("first", "second", "runs"),
    [
        ({}, {}, 1),
        ({}, {"id": "renamed"}, 1),
        ({}, {"road_points": (np.array(PAIRS).round(2) + 50).tolist()}, 1),
        ({}, {"software": "v2"}, 1),
        ({"run_at": "2027-01-01T12:00:00Z"}, {"run_at": "2027-01-01 13:00+01:00"}, 1),
        ({}, {"test_duration": 61.3}, 2),
        ({}, {"test_outcome": "FAIL"}, 2),
        ({"software": "v1"}, {"Software Version": "v2"}, 2),
        ({"run_at": "2027-01-01"}, {"timestamp": "2027-01-02"}, 2),
        ({"rf": 1.5}, {"rf": 0.7}, 2),
    ],
)
def test_a_measured_duration_tells_a_copy_unless_time_or_version_differs(
    first, second, runs, caplog
):
    files = [
        write_json(f"{n}.json", run(test_duration=61.25) | own)
        for n, own in enumerate((first, second))
    ]
    tests = roadrank.read(*files)
    assert len(tests.results()) == runs and (
        "Left out 1 result, because the same run" in caplog.text
    ) == (runs == 1)
    assert (
        "renamed" in roadrank.load().rank(tests).ids or "id" not in second
    )  # the test is still to be ordered


@pytest.mark.parametrize("in_one_file", [True, False])
@pytest.mark.parametrize("failing_s", [23, 23.47])
def test_undated_reruns_with_one_round_duration_all_count(in_one_file, failing_s):
    nights = [run(test_duration=61)] * 9 + [run(test_outcome="FAIL", test_duration=failing_s)]
    for number, contents in enumerate([nights] if in_one_file else nights):
        write_json(f"nights/{number}.json", contents)
    assert len(roadrank.read("nights").results()) == 10


def test_a_doubled_folder_counts_once_even_where_a_fine_duration_is_round():
    for folder in ("campaign", "campaign again"):
        for number, duration_s in enumerate([61.237, 48.1, 55.903]):
            test = run(id=number, road_points=PAIRS[: 50 + number], test_duration=duration_s)
            write_json(f"sensodat/{folder}/{number}.json", test)
    assert len(roadrank.read("sensodat").results()) == 3


def test_a_condition_is_stored_and_can_be_filtered_by(cli):
    condition = ["--set-up", "cps", "--param", "weather=fog", "--branch", "new-planner"]
    cli("data", "import", write_json("a.json", run()), *condition, "--out", "all.parquet")
    cli("data", "import", "all.parquet", write_json("b.json", run()), "--out", "all.parquet")
    for where in ("weather=fog", "branch=new*", "risk_factor=0.7"):
        described = cli("data", "describe", "all.parquet", "--where", where, "--json").json
        assert (described["tests"], described["params"]) == (1, ["weather=fog"])
    assert "KEY=VALUE" in cli("data", "import", "a.json", "--param", "fog", code=2).err


def test_different_roads_with_one_id_stay_distinct():
    write_json("a/test.json", run())
    write_json("b/test.json", run(road_points=PAIRS[:50]))
    tests = roadrank.read("a", "b", "a/test.json", Path.cwd() / "b")
    assert [Path(test_id).parts[-2:] for test_id in tests.ids] == [
        ("a", "test.json:1"),
        ("b", "test.json:1"),
    ]


def test_importing_into_a_data_set_adds_only_what_is_new(cli, tmp_path, monkeypatch):
    def import_again():
        return cli("data", "import", "all.parquet", "res", "--out", "all.parquet", "--json")

    for folder, points in (("a", 60), ("b", 70)):
        for number in (1, 2):
            write_json(
                f"old/res/{folder}/{number}.json",
                run(id=number, road_points=PAIRS[: points + number]),
            )
    monkeypatch.chdir("old")
    cli("data", "import", "res", "--out", "all.parquet")
    ids = roadrank.read("all.parquet").ids.tolist()
    assert [import_again().json["results"] for _ in range(2)] == [
        4,
        4,
    ] and "Left out 4" in import_again().err
    monkeypatch.chdir(tmp_path)
    monkeypatch.chdir(shutil.move(tmp_path / "old", tmp_path / "moved"))
    shutil.copytree("res/a", "res/rerun")
    assert [import_again().json["results"] for _ in range(2)] == [6, 6]
    assert roadrank.read("all.parquet").ids.tolist()[:4] == ids
    assert len(roadrank.read("all.parquet", shutil.copy("all.parquet", tmp_path))) == 6


def test_a_run_of_data_format_1_is_recognised_once_in_its_source(cli):
    old = roadrank.read(shutil.copy(ROOT / "tests" / "formats" / "data-1.parquet", "all.parquet"))
    for night in ("first", "second"):
        write_json(f"{night}.json", competition_tests(old.take(np.arange(3))))
    assert (
        cli("data", "import", "all.parquet", "first.json", "--out", "all.parquet", "--json").json[
            "results"
        ]
        == 3
    )
    assert {Path(source).name for source in store.read(Path("all.parquet")).source} == {
        "first.json"
    }


def test_time_and_version_are_stored_and_tell_a_rewritten_files_runs_apart(cli):
    write_json("last-night.json", run())
    cli(
        "data",
        "import",
        "last-night.json",
        "--at",
        "2027-01-01",
        "--software",
        "v1",
        "--out",
        "all.parquet",
    )
    cli(
        "data",
        "import",
        "all.parquet",
        "last-night.json",
        "--at",
        "2027-01-02",
        "--out",
        "all.parquet",
    )
    stored = roadrank.read("all.parquet")
    assert stored.software.tolist() == ["v1", ""] and stored.run_at.tolist() == [
        1798761600,
        1798848000,
    ]
    assert (
        cli("data", "describe", "all.parquet", "--where", "software=v1", "--json").json["tests"]
        == 1
    )


def test_out_never_loses_results_unless_told_to(cli):
    cli("data", "import", write_json("a.json", run()), "--out", "all.parquet")
    before = Path("all.parquet").read_bytes()
    other = write_json("b.json", run(road_points=PAIRS[:50]))
    assert (
        "1 result that would be lost"
        in cli("data", "import", other, "--out", "all.parquet", code=2).err
    )
    assert (
        "would be lost" in cli("data", "simulate", "--tests", 5, "--out", "all.parquet", code=2).err
    )
    assert Path("all.parquet").read_bytes() == before
    cli("data", "import", "a.json", other, "--out", "all.parquet")
    assert (
        cli("data", "import", other, "--out", "all.parquet", "--overwrite", "--json").json[
            "results"
        ]
        == 1
    )


@pytest.mark.parametrize(
    "command", [["prioritize"], ["data", "describe"], ["data", "import"], ["evaluate"]]
)
def test_reading_no_test_is_an_error(cli, command):
    for source in (ODD_FILES / "nothing-read", write_json("empty.json", [])):
        assert "there is no test in" in cli(*command, source, code=2).err
