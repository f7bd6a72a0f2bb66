"""Near-twins, a model's training roads, and models whose training roads are unknown."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import altered

import roadrank
from roadrank.evaluation.evaluator import evaluate
from roadrank.evaluation.procedure import Procedure, draw_samples
from roadrank.evaluation.tools import RequestedTools
from roadrank.gate.held_out import choose_held_out
from roadrank.gate.promotion import run_checks
from roadrank.gate.thresholds import read_thresholds
from roadrank.ranking.model import Model
from roadrank.reports.verdict import summary_lines
from roadrank.results.testset import TestSet
from roadrank.roads.geometry import Roads


def stretched(tests, *scales):
    roads = tests.roads
    return TestSet.join([tests.with_roads(Roads(roads.points * k, roads.offsets)) for k in scales])


def knowing(tests, out_of_fold=None, **lineage):
    """The shipped network, as if it had been trained on these tests."""
    onnx_bytes = altered(
        seen_signatures=tests.signatures,
        seen_failed=tests.failed,
        seen_head=np.zeros(len(tests), np.int64),
        seen_out_of_fold=out_of_fold,
        lineage={"origin": "real", **lineage},
    )
    return Model(onnx_bytes, "mine")


def compared_models(tmp_path, model, tests, **settings):
    path = tmp_path / "mine.onnx"
    path.write_bytes(model.onnx_bytes)
    return roadrank.compare(tests, models=[path], seeds=1, **settings)


@pytest.fixture(scope="module")
def few(results):
    """Results without near-twins."""
    return results.take(np.flatnonzero(~results.families.has_relative)[:200])


def test_stretched_copies_do_not_narrow_an_interval(few):
    margins = [
        roadrank.compare(tests, baselines=["length"], seeds=1).tools[0].margin
        for tests in (few, stretched(few, 1, 1.002, 1.004, 1.006))
    ]
    assert margins[1] == pytest.approx(margins[0], rel=0.2)  # it was half as wide


def test_no_suite_holds_a_near_twin_of_its_history(few):
    pool = stretched(few, 1, 1.003, 1.006)
    for sample in draw_samples(pool, Procedure()).values():
        in_suites = np.concatenate(sample.suites) % len(few)
        assert not np.isin(in_suites, sample.history % len(few)).any()


def test_near_twins_of_what_tools_learn_from_are_not_tested(few):
    known = stretched(few.take(np.arange(80)), 1.02)
    findings = roadrank.compare(few, baselines=["length"], train_on=known, seeds=1)
    assert 115 <= len(findings.tested) <= 120
    assert not set(findings.tested.ids) & set(known.ids)
    assert any("near-twins" in note for note in findings.notes)


@pytest.mark.slow
def test_near_twins_of_a_stored_models_training_roads_are_not_tested(few, tmp_path):
    model = knowing(stretched(few.take(np.arange(140)), 1.006))
    new_ids = set(few.ids[140:])
    assert set(compared_models(tmp_path, model, few).tested.ids) == new_ids
    evaluation = evaluate(few, RequestedTools([model]), Procedure())
    assert set(evaluation.findings.tested.ids) == new_ids

    shipped = roadrank.load("shipped").model
    for challenger, incumbent in ((model, shipped), (shipped, model)):
        compared = choose_held_out(few, challenger, incumbent, 15).compared
        assert compared[140:].any() and not compared[:140].any()


@pytest.mark.slow
def test_the_gate_distrusts_out_of_fold_scores_from_folds_that_parted_families(few):
    tests = TestSet.join([few, stretched(few.take(np.arange(100)), 1.006)])
    has_twin = (np.arange(300) < 100) | (np.arange(300) >= 200)
    shipped = roadrank.load("shipped").model

    earlier = choose_held_out(tests, knowing(tests, np.zeros(300)), shipped, 15)
    assert earlier.compared.any() and not earlier.compared[has_twin].any()

    model = knowing(tests, np.zeros(300), folds_keep_families=True)
    held_out = choose_held_out(tests, model, shipped, 15)
    assert held_out.compared[has_twin].any()
    assert (held_out.cluster[:100] == held_out.cluster[200:]).all()


@pytest.mark.slow
def test_copies_of_a_few_roads_are_too_few_for_the_gate(few):
    tests = stretched(few.take(np.arange(20)), *np.linspace(1, 1.03, 10))
    shipped = roadrank.load("shipped").model
    verdict, _ = run_checks(tests, shipped, shipped, read_thresholds())
    opening, advice, *rest = summary_lines(verdict)
    assert opening.startswith("shipped would be refused, because there are too few new results")
    assert "--data" in advice and any("Near-twins count as one road" in line for line in rest)


@pytest.mark.slow
def test_a_history_counts_on_training_roads_only_if_it_is_of_another_driver(results, tmp_path):
    tests = results.take(np.arange(400))
    no_skill = np.random.default_rng(0).normal(size=400)
    by_another_driver = replace(tests, outcome=np.random.default_rng(1).permutation(tests.outcome))

    def gain_from_history(trained_on):
        model = knowing(trained_on, no_skill, folds_keep_families=True)
        findings = compared_models(tmp_path, model, tests, history_sizes=[0, 200])
        (by_size,) = findings.curves["history"].values()
        return by_size[200].mean("auc") - by_size[0].mean("auc")

    assert gain_from_history(by_another_driver) > 0.1
    assert abs(gain_from_history(tests)) < 0.02


@pytest.mark.slow
def test_every_evaluation_and_verdict_says_that_training_roads_are_unknown(few, tmp_path):
    tests = few.take(np.arange(60))
    model = knowing(few.take(np.arange(0)), training_roads="unknown")
    shipped = roadrank.load("shipped").model
    evaluation = evaluate(tests, RequestedTools([model]), Procedure())
    as_challenger, _ = run_checks(tests, model, shipped, read_thresholds())
    as_incumbent, _ = run_checks(tests, shipped, model, read_thresholds())

    for lines in (
        evaluation.findings.notes,
        compared_models(tmp_path, model, tests).notes,
        summary_lines(as_challenger),
        as_incumbent.to_json()["notes"],
    ):
        assert any("was trained on are unknown" in line for line in lines)
    assert evaluation.summary["tools"][0]["trained_on"] is None
    assert "new to the challenger" not in as_challenger.basis
