from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import altered, wavy

import roadrank
from roadrank import UserError
from roadrank.evaluation.metrics import auc, of_order
from roadrank.places import SHIPPED_MODEL
from roadrank.ranking.model import Model
from roadrank.ranking.ranker import Ranker
from roadrank.roads.geometry import Roads
from roadrank.roads.testset import Record, TestSet


@pytest.fixture(scope="module")
def shipped():
    return roadrank.load("shipped")


def risks(ranker, tests):
    ranking = ranker.rank(tests)
    return ranking.risk[ranking.rows.argsort()]


def test_the_shipped_model_is_small_real_and_holds_no_path(shipped):
    content = SHIPPED_MODEL.read_bytes()
    assert len(content) < 2e6 and b"site-packages" not in content and b".py" not in content
    assert shipped.model.card.lineage["origin"] == "real" and len(shipped.model.card.seen_failed) > 990


def test_unusable_roads_go_last_and_ties_go_by_id(shipped):
    road = np.c_[wavy().real, wavy().imag]
    ranking = shipped.rank({"none": [], "nan": [(0, 0), (np.nan, 5)], "z": road})
    assert ranking.ids == ["z", "nan", "none"] and np.isnan(ranking.risk[1:]).all()
    assert Ranker.order(["b", "c", "a"], np.ones((3, 3))).ids == ["a", "b", "c"]
    assert shipped.rank({}).ids == shipped.rank({}).selected() == []
    assert shipped.rank({"none": []}).selected() == ["none"]


def test_a_score_does_not_depend_on_the_rest_of_the_suite(shipped, results):
    long = [np.array([0, 9e4 + 0j]), wavy(5000, spacing_m=5)]
    roads = [results.roads[row] for row in range(200)]
    alone = [shipped.model.score(Roads.of([road])).basis[0] for road in roads[::20]]
    np.testing.assert_allclose(shipped.model.score(Roads.of(long + roads)).basis[2::20], alone, atol=2e-3)


def test_history_adapts_the_order_to_another_driver(shipped, results):
    new = results.take(np.arange(1000, 1500))
    plain, few, many = (
        auc(new.failed, risks(shipped.with_history(results.take(np.arange(size))), new)) for size in (0, 10, 300)
    )
    assert few > plain - 0.03 and many > plain + 0.08


@pytest.mark.parametrize("outcome", [0, 1])
def test_a_history_of_one_outcome_moves_the_level(shipped, results, outcome):
    history, new = results.take(np.arange(100)), results.take(np.arange(100, 300))
    adapted = risks(shipped.with_history(replace(history, outcome=np.full(100, outcome, np.int8))), new)
    assert abs(adapted.mean() - outcome) < 0.1
    assert np.corrcoef(adapted.argsort().argsort(), risks(shipped, new).argsort().argsort())[0, 1] > 0.5


def test_a_road_counts_its_own_runs_flaky_ones_included(shipped):
    road = wavy(200, 40)

    def risk_after(*outcomes):
        history = TestSet.of([Record("old", road.round(2) + 100, outcome) for outcome in outcomes])
        return shipped.with_history(history).rank(TestSet.of([Record("new", road)])).risk[0]

    assert risk_after(0) <= risk_after() < risk_after(1) < risk_after(1, 1, 1)
    assert risk_after(*[1] * 10, *[0] * 30) == pytest.approx(0.25, abs=0.02)


def test_training_results_do_not_count_twice_but_another_drivers_do(trained, results):
    ranker = Ranker.of(Model(trained, "trained"))
    seen, new = (results.take(ranker.model.seen.contains(results.signatures) == side) for side in (True, False))
    assert (risks(ranker.with_history(seen), new) == risks(ranker, new)).all()
    opposite = ranker.with_history(replace(seen, outcome=1 - seen.outcome))
    assert auc(new.failed, risks(opposite, new)) < 0.2


def test_history_refits_the_seconds(shipped, results):
    adapted, new = shipped.with_history(results.take(np.arange(200))), results.take(np.arange(200, 600))
    assert "reference" in shipped.seconds_label and "your" in adapted.seconds_label
    assert shipped.rank(new).duration_s.mean() > 3 * new.duration_s.mean()
    ranking = adapted.rank(new)
    assert ranking.duration_s.mean() == pytest.approx(new.duration_s.mean(), rel=0.07)
    assert np.corrcoef(ranking.duration_s, new.duration_s[ranking.rows])[0, 1] > 0.5


def test_seconds_are_never_made_up(results):
    ranking = Ranker.of(Model(altered(seconds=None), "untimed")).rank(results.take(np.arange(20)))
    assert np.isnan(ranking.duration_s).all() and np.isfinite(ranking.risk).all()
    with pytest.raises(UserError, match="needs durations"):
        ranking.within(600)


def test_objectives_trade_apfd_for_apfdc(trained, results):
    ranker, scores = Ranker.of(Model(trained, "trained")), {}
    for objective in ("apfd", "balanced", "apfdc"):
        rows = ranker.with_objective(objective).rank(results).rows
        scores[objective] = of_order(results.failed[rows], results.duration_s[rows])
    assert scores["apfd"]["apfd"] - scores["balanced"]["apfd"] <= 0.002
    assert scores["apfd"]["apfdc"] < scores["balanced"]["apfdc"] < scores["apfdc"]["apfdc"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: SHIPPED_MODEL.read_bytes()[:5000], "not a usable model"),
        (
            lambda: SHIPPED_MODEL.read_bytes().replace(b"roadrank.format\x12\x011", b"roadrank.format\x12\x019"),
            "upgrade",
        ),
        (lambda: altered(features={"_target_": "os.system", "command": "touch ran"}), "needs the plug-in"),
        (lambda: altered(calibration=(float("nan"), 1.0)), "not finite"),
    ],
)
def test_a_bad_model_file_is_refused(content, message):
    Path("bad.onnx").write_bytes(content())
    with pytest.raises(UserError, match=message):
        roadrank.load("bad.onnx")
    assert not Path("ran").exists()
