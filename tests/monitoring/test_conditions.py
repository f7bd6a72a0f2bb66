"""The monitor under several set-ups, versions and branches."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import roadrank
from roadrank import UserError
from roadrank.monitoring.monitor import monitor
from roadrank.results import recorded
from roadrank.results.conditions import CPS, SENSODAT, Condition, Software


@pytest.fixture(scope="module")
def model():
    return roadrank.load("shipped").model


@pytest.fixture
def record(model, results):
    """Records a night whose outcomes are drawn from the model's own risks, or are the reverse."""
    tests = results.take(np.arange(150))
    luck = np.random.default_rng(0).random(len(tests))

    def night(set_up, version="v1", branch="", reverse=False, count=150):
        logit = model.for_set_up(set_up).score(tests.roads).logit
        failed = (luck < 1 / (1 + np.exp(-logit))) ^ reverse
        run_at = np.full(len(tests), 2e9 + 86400 * len(recorded.read("roadrank")))
        runs = replace(tests, outcome=failed * 1, duration_s=run_at * np.nan, run_at=run_at)
        condition = Condition(set_up, Software(version, branch))
        recorded.add("roadrank", [run.under(condition) for run in runs.records()[:count]])

    return night


def drifts(model, software=None):
    reports = monitor(model, recorded.read("roadrank"), Condition(software=software))
    return [bool(report.drift) for report in reports]


def test_two_set_ups_that_show_no_drift_apart_show_none_together(model, record):
    for set_up in (SENSODAT, CPS, SENSODAT, CPS):
        record(set_up)
    assert drifts(model) == [False, False]


def test_a_version_that_was_rolled_back_is_not_drift_unless_it_is_asked_for(model, record):
    record(SENSODAT, "v1")
    record(SENSODAT, "v2", reverse=True)
    assert drifts(model) == [True]
    assert drifts(model, Software("v1")) == [False]
    record(SENSODAT, "v1", count=10)
    assert drifts(model) == [False]
    assert drifts(model, Software("v2")) == [True]


def test_a_branch_is_checked_only_when_it_is_named(model, record):
    record(SENSODAT)
    record(SENSODAT, "v2", "lidar", reverse=True)
    assert drifts(model) == [False]
    assert drifts(model, Software(branch="lidar")) == [True]
    with pytest.raises(UserError, match="no result of v9"):
        drifts(model, Software("v9"))
    with pytest.raises(UserError, match="no result on the branch radar"):
        drifts(model, Software(branch="radar"))


@pytest.mark.slow
def test_drift_under_one_set_up_is_named_and_an_option_picks_the_other(cli, record):
    record(SENSODAT, reverse=True)
    record(CPS)
    report = cli("monitor", "--json", code=1).json
    assert report["drift"]
    assert report["set_up"] == SENSODAT.stated
    assert [bool(each["drift"]) for each in report["set_ups"]] == [False, True]
    assert Path(report["page"]).read_text().count("<h2>Under risk factor") == 2
    out = cli("monitor", "--set-up", "cps").out
    assert str(CPS) in out
    assert out.endswith("No drift\n")
    assert "no result under" in cli("monitor", "--set-up", "scissor", code=2).err


def test_a_set_up_that_only_a_branch_has_tried_is_checked_only_with_that_branch(model, record):
    record(SENSODAT)
    record(CPS, "v2", "lidar", reverse=True)
    assert drifts(model) == [False]
    assert drifts(model, Software(branch="lidar"))[0]
