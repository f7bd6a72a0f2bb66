"""Which results describe a condition, and how much each counts."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import wavy
from hypothesis import given
from hypothesis import strategies as st

from roadrank.errors import UserError
from roadrank.results import recorded
from roadrank.results.conditions import (
    CPS,
    SCISSOR,
    SENSODAT,
    UNKNOWN,
    Condition,
    SetUp,
    Software,
    requested_set_up,
)
from roadrank.results.result import NO_RESULT, Result
from roadrank.results.selection import choose_set_up, select, select_each
from roadrank.results.testset import TestSet

DAY_S = 86400
ROADS = [wavy(60 + 2 * number, spacing_m=5) for number in range(60)]
FOG = CPS._replace(params=(("weather", "fog"),))


def usual(road):
    return road % 3 == 0


def inverted(road):
    return not usual(road)


def night(day, version="", roads=range(30), fails=usual, set_up=UNKNOWN, branch="", pace=1.0):
    condition = Condition(set_up, Software(version, branch))
    runs = [
        Result(f"t{road}", ROADS[road], int(fails(road)), pace * (60 + 2 * road)) for road in roads
    ]
    return [run._replace(run_at=day * DAY_S).under(condition) for run in runs]


def nights(*runs):
    return TestSet.of([run for one_night in runs for run in one_night])


def counted_versions(results, selection):
    return set(results.software[selection.counted])


def test_a_partial_set_up_is_completed_and_single_options_override_a_named_one():
    assert choose_set_up(requested_set_up(max_speed_kmh=50)) == SetUp(1.5, 50, 0.5)
    assert requested_set_up(max_speed_kmh=60, name="cps") == SetUp(0.7, 60, 0.95)
    assert requested_set_up(name="CPS", params={"weather": "fog"}) == FOG
    with pytest.raises(UserError, match="sensodat, scissor, cps"):
        requested_set_up(name="carla")


def test_the_set_up_comes_from_the_options_then_the_suite_then_the_latest_run():
    suite = nights(night(0, set_up=CPS))
    history = nights(night(2, set_up=SCISSOR), night(1, set_up=FOG), night(3))
    assert choose_set_up(SENSODAT, suite, history) == SENSODAT
    assert choose_set_up(UNKNOWN, suite, history) == CPS
    assert choose_set_up(UNKNOWN, nights(night(0)), history) == SCISSOR
    assert choose_set_up(UNKNOWN, None, nights(night(0))) == UNKNOWN
    assert choose_set_up(SetUp(params=FOG.params), suite, history) == FOG


def test_only_the_set_up_that_is_asked_for_and_unstated_results_apply():
    results = nights(night(1, set_up=CPS), night(2, set_up=FOG), night(3))
    for set_up, nights_that_apply in ((CPS, [1, 3]), (FOG, [2, 3]), (SENSODAT, [3])):
        selection = select(results, Condition(set_up))
        assert sorted(set(results.run_at[selection.weight > 0] / DAY_S)) == nights_that_apply


def test_each_set_up_has_its_own_current_software():
    results = nights(night(1, "v1", set_up=CPS), night(2, "v2", fails=inverted, set_up=SCISSOR))
    assert select_each(results).counted.all()


def test_a_rollback_makes_the_old_version_current():
    results = nights(
        night(1, "v1"), night(2, "v2", range(60), inverted), night(3, "v1"), night(4, "v1")
    )
    selection = select(results, Condition())
    assert selection.condition.software == Software("v1")
    assert (selection.counted == (results.software == "v1")).all()


def test_the_software_that_the_user_names_is_current():
    results = nights(night(1, "v1"), night(2, "v2", fails=inverted))
    assert counted_versions(results, select(results, Condition(software=Software("v1")))) == {"v1"}
    upcoming = select(results, Condition(software=Software("v3")))
    assert counted_versions(results, upcoming) == {"v2"}
    assert not upcoming.current.any()


def test_a_bad_release_does_not_cost_the_results_from_before_it():
    results = nights(night(1, "v1", range(60)), night(2, "v2", fails=inverted), night(3, "v3"))
    selection = select(results, Condition())
    assert counted_versions(results, selection) == {"v1", "v3"}
    assert selection.counted.sum() == 60


@pytest.mark.parametrize(
    ("newer", "weight"),
    [
        (night(2, "v2"), 1),
        (night(2, "v2", fails=inverted), 0),
        (night(2, "v2", pace=3), 1),
        (night(2, "v2", [0], inverted), 1),
        (night(2, "v2", fails=lambda road: road in (0, 3)), 0.44),
        (night(2, "v2", range(60, 60)), 1),
    ],
    ids=[
        "confirmed",
        "contradicted",
        "confirmed on a slower machine",
        "one flaky rerun",
        "mostly fixed",
        "never rerun",
    ],
)
def test_an_older_version_counts_as_far_as_reruns_confirm_it(newer, weight):
    results = nights(night(1, "v1", range(60)), newer)
    assert select(results, Condition()).weight[30:60] == pytest.approx(weight, abs=0.01)


def test_another_pace_on_other_roads_is_taken_for_another_driver():
    results = nights(night(1, "v1"), night(2, "v2", range(30, 60), pace=3))
    selection = select(results, Condition())
    assert counted_versions(results, selection) == {"v2"}
    assert (selection.duration_counts == selection.current).all()


def test_a_branch_builds_on_the_default_branch_and_never_changes_it():
    results = nights(
        night(1, "v1", branch="main"),
        night(2, "v2", range(5), inverted, branch="feature"),
        night(3, "v2", range(5), branch="other"),
        night(4, "v3", range(10)),
    )
    default = select(results, Condition())
    assert set(results.branch[default.applies]) == {"", "main"}

    feature = select(results, Condition(software=Software("v4", "feature")))
    assert results.branch[feature.rows].tolist() == ["main"] * 30 + [""] * 10 + ["feature"] * 5
    assert results.branch[feature.counted & (results.ids == "t0")].tolist() == ["feature"]


def test_a_run_that_ended_in_an_error_outdates_nothing():
    broken = [run._replace(outcome=NO_RESULT) for run in night(2, "v2")]
    selection = select(nights(night(1, "v1"), broken), Condition())
    assert selection.applies.all()
    assert selection.weight.tolist() == [1] * 30 + [0] * 30


def test_undated_versions_are_ordered_by_name():
    results = nights(night(np.nan, "v10"), night(np.nan, "v9"))
    assert select(results, Condition()).condition.software == Software("v10")


@pytest.mark.parametrize("error_days", [365, -365])
def test_a_wrong_clock_does_not_change_the_order_of_recorded_nights(error_days):
    executed = recorded.Prediction(0.5, 60, "a model")
    for version, day in (("v1", 1000), ("v2", 1001 + error_days), ("v3", 1002)):
        recorded.add("nightly", night(day, version), executed)
    results = recorded.read("nightly")
    ages = dict(zip(results.software, select(results, Condition()).age, strict=True))
    assert ages == {"v1": 2, "v2": 1, "v3": 0}


def test_results_that_are_added_later_keep_the_time_that_they_state():
    recorded.add("nightly", night(1000, "v2"), recorded.Prediction(0.5, 60, "a model"))
    recorded.add("nightly", night(990, "v1"))
    assert select(recorded.read("nightly"), Condition()).condition.software == Software("v2")


A_NIGHT = st.tuples(
    st.sampled_from(["", "v1", "v2", "v3"]),
    st.lists(st.integers(0, 9), max_size=6),
    st.sampled_from([usual, inverted]),
    st.sampled_from([CPS, FOG]),
    st.sampled_from(["", "feature"]),
)


@given(st.lists(A_NIGHT, max_size=6))
def test_other_set_ups_and_branches_never_change_a_selection(plan):
    results = nights(*(night(day, *arguments) for day, arguments in enumerate(plan)))
    condition = Condition(CPS, Software("v2"))
    selection = select(results, condition)
    assert (selection.applies == ((results.params == "") & (results.branch == ""))).all()
    assert (selection.weight[selection.current] == 1).all()

    alone = select(results.take(selection.applies), condition)
    assert selection.weight[selection.applies] == pytest.approx(alone.weight)
    assert not selection.weight[~selection.applies].any()


def test_a_road_is_held_once_however_often_it_was_run():
    for day in range(5):
        recorded.add("nightly", night(day, f"v{day}"))
    results = recorded.read("nightly")
    assert (len(results), len(results.distinct_roads)) == (150, 30)
    renamed = replace(results, ids="new " + results.ids)
    assert len(TestSet.join([results, renamed]).distinct_roads) == 30


def test_a_branchs_set_up_is_not_taken_for_the_default_branch():
    history = nights(night(1, set_up=CPS), night(2, set_up=FOG, branch="foggy"))
    assert select(history, Condition()).condition.set_up == CPS
    assert choose_set_up(UNKNOWN, None, history, "foggy") == FOG
    assert choose_set_up(UNKNOWN, None, history, "new") == CPS
    assert choose_set_up(UNKNOWN, None, nights(night(2, set_up=FOG, branch="foggy"))) == FOG


def test_a_filter_takes_main_master_and_no_name_for_one_branch():
    results = nights(night(1), night(2, branch="master"), night(3, branch="foggy"))
    assert set(results.where({"branch": "main"}).branch) == {"", "master"}
    assert set(results.where({"branch": "!main"}).branch) == {"foggy"}
