"""Small invented files, each of a kind that users really have."""

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import COMMAND, ODD_FILES, SHARED, needs_shared, write_json

import roadrank
from roadrank import UserError
from roadrank.roads.geometry import lengths_m

NAN = float("nan")
# Each test's id, outcome, length in metres and duration.
EXPECTED = {
    "junction.xodr": [("junction", -1, 160, NAN)],
    "id-ignored.json": [("kestrel", 0, 100, NAN), ("heron", 1, 120, NAN), ("wren", 0, 130, NAN)],
    "sidecar": [("1", 0, 100, 9.5), ("2", 1, 120, 6.25)],
    "dropped-fields.csv": [("n1", 0, 100, 21), ("n2", 1, 120, 13)],
    "row-per-test.csv": [("0", 0, 100, NAN), ("1", 1, 120, NAN), ("2", -1, None, NAN)],
    "simulation-log": [("sim-a", 1, 120, 6.5)],
    "janus.json": [("janus", -1, 130, NAN)],
    "bare-points.json": [("bare-points", -1, 120, NAN)],
    "extra-columns.csv": [("extra-columns", -1, 130, NAN)],
    "split-id.csv": [("old mill", 1, 104.1, NAN)],
    "empty-id.json": [("empty-id.json#1", -1, 100, NAN), ("oak", -1, 130, NAN)],
}


@pytest.mark.parametrize("name", EXPECTED)
def test_each_kind_is_read_right(name):
    tests = roadrank.read(ODD_FILES / name)
    ids, outcomes, lengths, durations = zip(*EXPECTED[name], strict=True)
    assert (tuple(tests.ids), tuple(tests.outcome)) == (ids, outcomes)
    np.testing.assert_equal(tests.duration_s, durations)
    assert all(
        length_m == pytest.approx(length, rel=0.005)
        for length_m, length in zip(lengths_m(tests.roads), lengths, strict=True)
        if length
    )


@pytest.mark.parametrize("name", ["left-hand.xodr", "one-way.xodr"])
def test_an_opendrive_road_is_driven_as_its_traffic_goes(name):
    Path("packed.xodrz").write_bytes(gzip.compress((ODD_FILES / name).read_bytes()))
    odd, packed, plain = (
        roadrank.read(path)
        for path in (ODD_FILES / name, "packed.xodrz", ODD_FILES / "same-as" / name)
    )
    assert (
        odd.signatures == pytest.approx(plain.signatures, abs=0.01)
        and (packed.signatures == odd.signatures).all()
    )
    assert roadrank.load().rank(odd).risk == pytest.approx(
        roadrank.load().rank(plain).risk, abs=1e-3
    )


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("lfs-pointer.json", "Git LFS"),
        ("thousands.csv", "ambiguous"),
        ("thousands-mixed.csv", "ambiguous"),
    ],
)
def test_what_cannot_be_read_says_why(name, message):
    with pytest.raises(UserError, match=message):
        roadrank.read(ODD_FILES / name)


def test_a_folders_set_up_applies_to_its_tests():
    tests = roadrank.read(ODD_FILES / "set-up")
    assert len(tests) == 3 and len(tests.where({"oob_tolerance": 0.5})) == 2
    assert roadrank.read(
        ODD_FILES / "set-up" / "run0" / "test.0001.json"
    ).max_speed_kmh.tolist() == [70]


def test_json_takes_the_names_of_csv_and_a_janus_archive_holds_pairs():
    member = json.loads((ODD_FILES / "janus.json").read_text())
    write_json(
        "pair.json",
        {
            "m1": member | {"distance_to_boundary": 0.4},
            "m2": member | {"distance_to_boundary": -0.1},
        },
    )
    assert [(run.id, run.outcome) for run in roadrank.read("pair.json").records()] == [
        ("pair/m1", 0),
        ("pair/m2", 1),
    ]
    (run,) = roadrank.read(
        write_json("a.json", member | {"safety": "unsafe", "duration_seconds": 13})
    ).records()
    assert (run.outcome, run.duration_s) == (1, 13)


@needs_shared
@pytest.mark.slow
def test_the_frenetic_logs():
    logs = roadrank.read(SHARED / "data" / "frenetic-logs.json.gz")
    assert (len(logs), logs.failed.sum()) == (867, 60) and np.isfinite(logs.duration_s).all()


def test_ids_are_printed_in_utf_8_and_a_quoted_glob_is_one_argument():
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [
        *COMMAND,
        "prioritize",
        ODD_FILES / "ascii-locale.json",
        "--history",
        ODD_FILES / "reruns" / "*.json",
    ]
    assert subprocess.check_output(
        [*command, "--format", "ids"], env=ascii_only
    ).decode().split() == ["côte"]


def test_a_lone_surrogate_or_an_escape_in_an_id_does_no_harm(cli, monkeypatch):
    road = json.loads((ODD_FILES / "bare-points.json").read_text())
    write_json("a.json", [{"test_id": "a\ud800\x1b[2J", "road_points": road, "has_failed": True}])
    assert roadrank.read(cli("data", "import", "a.json").out.strip()).ids.tolist() == [
        "a\\ud800\x1b[2J"
    ]
    monkeypatch.setattr(type(sys.stdout), "isatty", lambda _: True, raising=False)
    assert all(
        "\x1b[2J" not in cli("prioritize", "a.json", "--format", form).out
        for form in ("ids", "csv", "table")
    )


def test_a_killed_imports_draft_is_removed_by_the_next(cli):
    killed = "import os, pathlib, roadrank.system.places as p\n"
    killed += (
        "with p.atomic_write(pathlib.Path('out/a.parquet')) as draft: draft.touch(); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", killed], check=True)
    assert list(Path("out").iterdir())
    cli("data", "import", ODD_FILES / "reruns", "--out", "out/b.parquet")
    assert [path.name for path in Path("out").iterdir()] == ["b.parquet"]
