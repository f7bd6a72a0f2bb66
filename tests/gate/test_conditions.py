"""Which results the gate uses when they span set-ups, versions, a rollback or a branch."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import altered, wavy

import roadrank
from roadrank.evaluation.leakage import near_training
from roadrank.gate.checks import check_ranking
from roadrank.gate.held_out import choose_held_out
from roadrank.gate.promotion import run_checks
from roadrank.gate.rankings import rank_with_both
from roadrank.gate.thresholds import read_thresholds
from roadrank.ranking.model import Model
from roadrank.results.conditions import CPS, SCISSOR, SENSODAT, Condition, Software
from roadrank.results.result import Result
from roadrank.results.testset import TestSet

THRESHOLDS = read_thresholds()
DAY_S = 86_400


@pytest.fixture(scope="module")
def pool(shipped):
    """Runs on about 400 roads, of which every third fails.

    None has a near-twin, here or among the shipped model's training roads.
    """
    roads = [
        wavy(length_m, wave_m=length_m / 8, swing=swing)
        for length_m in np.geomspace(80, 210, 20)
        for swing in np.linspace(-1.9, 1.9, 20)
    ]
    runs = [Result(str(n), road, outcome=int(n % 3 == 0)) for n, road in enumerate(roads)]
    is_near = near_training(shipped, TestSet.of(runs))
    return [run for run, near in zip(runs, is_near, strict=True) if not near]


@pytest.fixture(scope="module")
def shipped():
    return roadrank.load("shipped").model


def night(runs, day, version, set_up=SENSODAT, branch=""):
    condition = Condition(set_up, Software(version, branch))
    return [run.under(condition)._replace(run_at=day * DAY_S) for run in runs]


def flipped(runs):
    return [run._replace(outcome=1 - run.outcome) for run in runs]


def held_out_of(runs, model):
    return choose_held_out(TestSet.of(runs), model, model, THRESHOLDS.min_roads_of_each_outcome)


def compared_days(held_out):
    """How many of each day's runs are compared."""
    days = held_out.results.run_at[held_out.compared] // DAY_S
    return {int(day): int((days == day).sum()) for day in set(days)}


@pytest.mark.parametrize(("newest", "expected"), [(100, {3: 100}), (10, {2: 100, 3: 10})])
def test_older_versions_are_added_only_until_there_are_enough(pool, shipped, newest, expected):
    runs = night(pool[:100], 1, "v1") + night(pool[100:200], 2, "v2")
    runs += night(pool[200 : 200 + newest], 3, "v3")
    assert compared_days(held_out_of(runs, shipped)) == expected


def test_a_version_that_reruns_contradict_is_never_added(pool, shipped):
    runs = night(pool[:200], 1, "v1") + night(flipped(pool[:20]), 2, "v2")
    assert compared_days(held_out_of(runs, shipped)) == {2: 20}


def test_each_set_up_is_compared_under_its_own_current_version(pool, shipped):
    runs = night(pool[:100], 1, "v1", SCISSOR) + night(pool[:100], 2, "v1")
    runs += night(flipped(pool[:100]), 3, "v2")
    held_out = held_out_of(runs, shipped)
    assert compared_days(held_out) == {1: 100, 3: 100}
    assert set(held_out.set_ups) == {SCISSOR, SENSODAT}


def test_after_a_rollback_the_restored_version_is_compared(pool, shipped):
    runs = night(pool[:100], 1, "v1") + night(flipped(pool[:100]), 2, "v2")
    runs += night(pool[:50], 3, "v1")
    held_out = held_out_of(runs, shipped)
    assert compared_days(held_out) == {1: 100, 3: 50}
    assert held_out.description.endswith("of software v1")
    assert not held_out.history_weight[held_out.results.software == "v2"].any()


def test_a_branch_is_neither_compared_nor_a_history_for_the_default_branch(pool, shipped):
    on_main = night(pool[:100], 1, "v1")
    on_branch = night(flipped(pool[:200]), 2, "v2", branch="experiment")
    held_out = held_out_of(on_main + on_branch, shipped)
    assert compared_days(held_out) == {1: 100}
    assert not held_out.history_weight[100:].any()
    assert compared_days(held_out_of(on_branch, shipped)) == {2: 200}


def test_newer_simulated_results_do_not_outdate_real_ones(pool, shipped):
    simulated = [run._replace(simulated=True) for run in flipped(pool[:100])]
    runs = night(pool[:100], 1, "v1") + night(simulated, 2, "v2")
    assert compared_days(held_out_of(runs, shipped)) == {1: 100}


@pytest.mark.slow
def test_the_gate_needs_results_of_every_set_up_that_a_users_champion_learned(pool, shipped):
    set_ups = zip(shipped.card.heads, (SENSODAT, SCISSOR, CPS), strict=True)
    heads = [replace(head, set_up=set_up) for head, set_up in set_ups]
    champion = Model(altered(heads=heads), "champion")
    two_set_ups = night(pool[:60], 1, "v1") + night(pool[60:120], 1, "v1", CPS)
    all_set_ups = two_set_ups + night(pool[120:180], 1, "v1", SCISSOR)

    def coverage_checks(runs, incumbent):
        verdict, _ = run_checks(TestSet.of(runs), champion, incumbent, THRESHOLDS)
        return [check for check in verdict.checks if check.name == "coverage"]

    (check,) = coverage_checks(two_set_ups, champion)
    assert not check.passed
    assert check.detail.startswith(f"The champion learned {SCISSOR}, and no result")
    assert coverage_checks(all_set_ups, champion) == []
    assert coverage_checks(two_set_ups, shipped) == []


def with_out_of_fold_scores(results, logit):
    """The shipped model, as if it had learned these results and scored them so out of fold."""
    model = roadrank.load("shipped").model
    heads = np.array([model.for_set_up(set_up).head_number for set_up in results.set_ups])
    onnx_bytes = altered(
        seen_signatures=results.signatures,
        seen_failed=results.failed,
        seen_head=heads[results.set_up_index],
        seen_out_of_fold=logit,
    )
    return Model(onnx_bytes, "model")


@pytest.mark.slow
@pytest.mark.parametrize("size", [100, 40], ids=["with a head", "too small for a head"])
def test_a_challenger_that_is_better_overall_is_refused_for_a_loss_under_one_set_up(pool, size):
    results = TestSet.of(night(pool[:size], 1, "v1", CPS) + night(pool, 2, "v2"))
    under_cps = np.arange(len(results)) < size
    noise = np.random.default_rng(0).normal(size=len(results))
    incumbent_skill = np.where(under_cps, 3, 0.5)
    challenger_skill = np.where(under_cps, 0, 4)
    incumbent = with_out_of_fold_scores(results, noise + incumbent_skill * results.failed)
    challenger = with_out_of_fold_scores(results, noise + challenger_skill * results.failed)

    held_out = choose_held_out(results, challenger, incumbent, 15)
    rankings = rank_with_both(held_out, challenger, incumbent)
    checks = {check.name: check for check in check_ranking(rankings, THRESHOLDS)}
    assert checks["gain"].passed
    assert not checks["no loss"].passed
    assert checks["no loss"].detail.startswith(f"Under {CPS}, APFD without history is")
