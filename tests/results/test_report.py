"""`results show` and `results report`: why and where a test failed."""

from pathlib import Path

import numpy as np
import pytest
from helpers import HOSTILE, page_in_browser

from roadrank.results import recorded, trajectories
from roadrank.results.conditions import CPS, SCISSOR, Condition, Software
from roadrank.results.result import FAILED, NO_RESULT, PASSED, Result
from roadrank.roads.bends import shape_before

OUTCOMES = {"P": PASSED, "F": FAILED, "E": NO_RESULT}
# One letter a night, under v1 to v4.
NIGHTS = {"steady": "PPPP", HOSTILE: "PFPF", "old": "PFF-", "fixed": "FFFP", "broken": "PPPE"}


def road_of(*pieces):
    """From pairs of a length and a curvature."""
    curvature = np.concatenate([np.full(length_m, bend) for length_m, bend in pieces])
    return np.exp(1j * curvature.cumsum()).cumsum()


def record(test_id, letter, day, version, set_up=CPS, branch=""):
    road = road_of((60, 0), (20, 1 / 15), (50 + 3 * len(test_id), 0))
    driven = road[:76] if letter == "F" else road
    run = Result(test_id, road, OUTCOMES[letter], 30.0, run_at=1.8e9 + 86400 * day)
    run = run._replace(trajectory=trajectories.packed(road, driven, np.ones(len(driven))))
    output = "" if letter == "P" else f"\x1b[31m<b>trouble in {version}</b>"
    run = run.under(Condition(set_up, Software(version, branch)))
    recorded.add("roadrank", [run], recorded.Prediction(), output)


@pytest.fixture
def nights():
    for day in range(4):
        for test_id, letters in NIGHTS.items():
            if letters[day] != "-":
                record(test_id, letters[day], day, f"v{day + 1}")
        if day == 2:
            record("old", "P", 2.5, "v3", set_up=SCISSOR)
            record("steady", "F", 2.5, "v3", branch="try")


@pytest.mark.parametrize(
    ("pieces", "shape"),
    [
        ([(100, 0)], "straight"),
        ([(70, 0), (30, 1 / 15)], "sharp left bend"),
        ([(70, 0), (30, -1 / 60)], "gentle right bend"),
        ([(70, 0), (15, 1 / 20), (15, -1 / 20)], "S-bend"),
        ([(20, 1 / 15), (80, 0)], "straight"),
        ([(3, 0)], "straight"),
    ],
)
def test_the_shape_at_the_place_of_a_failure(pieces, shape):
    assert shape_before(road_of(*pieces) * np.exp(2j), 98) == shape


def test_show_gives_the_runs_the_versions_the_place_and_the_output(cli, nights):
    shown = cli("results", "show", HOSTILE, "--json").json
    assert [run["outcome"] for run in shown["runs"]] == ["PASS", "FAIL", "PASS", "FAIL"]
    assert (shown["last_passing_version"], shown["first_failing_version"]) == ("v3", "v4")
    assert shown["failed_at"] == {
        "distance_m": pytest.approx(75, abs=1),
        "shape": "sharp left bend",
    }

    text = cli("results", "show", HOSTILE).out
    assert "trouble in v4" in text and "trouble in v2" not in text and "\x1b" not in text
    assert "similar ids are 'steady'" in cli("results", "show", "stedy", code=2).err


def test_show_takes_its_versions_from_one_set_up_and_branch(cli, nights):
    def versions(*arguments):
        shown = cli("results", "show", *arguments, "--json").json
        return shown["last_passing_version"], shown["first_failing_version"]

    assert versions("old", "--set-up", "cps") == ("v1", "v2")
    assert versions("old", "--set-up", "scissor") == ("v3", None)
    assert versions("steady") == ("v4", None)
    assert versions("steady", "--branch", "try") == ("v4", "v3")
    assert (
        "no run is recorded on" in cli("results", "show", "old", "--set-up", "sensodat", code=2).err
    )


def test_the_report_needs_a_record_and_names_the_new_failures(cli, request):
    assert "nothing is recorded" in cli("results", "report", code=2).err
    request.getfixturevalue("nights")
    written = cli("results", "report", "--json").json
    assert (written["tests"], written["new_failures"]) == (5, [HOSTILE])
    assert (
        "1 new failure, 1 error, 1 fixed, 1 not run, 1 passed" in Path(written["page"]).read_text()
    )


@pytest.mark.slow
def test_the_report_shows_new_failures_first_and_keeps_ids_and_output_as_text(cli, nights):
    cli("results", "report", "--out", "report.html")
    page = page_in_browser(Path("report.html").resolve().as_uri())
    assert "<title>1 new failure in roadrank</title>" in page
    assert "<img" not in page and "<b>trouble" not in page
    assert page.index("&lt;img") < page.index("Known failures") < page.index("<b>old</b>")
    assert "Sharp left bend: 1" in page and page.count('class="car"') == 7


def test_a_branchs_report_is_of_the_version_that_last_ran_on_it(cli, nights):
    record("steady", "P", 2.6, "v3", branch="try")
    page = cli("results", "report", "--branch", "try").out.strip()
    assert "1 flaky" in Path(page).read_text()
    assert "on the branch tyr" in cli("results", "report", "--branch", "tyr", code=2).err


def test_the_list_counts_errors_apart(cli, nights):
    last_night = cli("results", "list", "--json").json[-1]
    assert [last_night[key] for key in ("software", "runs", "errors")] == ["v4", 3, 1]
