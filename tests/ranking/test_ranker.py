import re
from pathlib import Path

import numpy as np
import pytest
from helpers import ODD_FILES, altered, risks, wavy

import roadrank
from roadrank import UserError
from roadrank.evaluation.metrics import auc, of_order
from roadrank.ranking.card import Card, Head
from roadrank.ranking.model import Model
from roadrank.ranking.ranker import Ranker
from roadrank.ranking.scores import Forecast, Scores
from roadrank.results.conditions import SetUp
from roadrank.roads import spline
from roadrank.roads.geometry import Roads
from roadrank.system.places import SHIPPED_MODEL


@pytest.fixture(scope="module")
def shipped():
    return roadrank.load("shipped")


def test_the_shipped_model_is_small_real_and_holds_no_path(shipped):
    content = SHIPPED_MODEL.read_bytes()
    assert (
        len(content) < 2e6
        and b"site-packages" not in content
        and not re.search(rb"\w{3}\.py\b", content)
    )
    assert (
        shipped.model.card.lineage["origin"] == "real" and len(shipped.model.card.seen_failed) > 990
    )


def test_unusable_roads_go_last_and_ties_go_by_id(shipped):
    road = np.c_[wavy().real, wavy().imag]
    ranking = shipped.rank({"none": [], "nan": [(0, 0), (np.nan, 5)], "z": road})
    assert ranking.ids == ["z", "nan", "none"] and np.isnan(ranking.risk[1:]).all()
    assert shipped.order(["b", "c", "a"], Forecast(*np.ones((3, 3)))).ids == ["a", "b", "c"]
    assert shipped.rank({}).ids == shipped.rank({}).selected() == []
    assert shipped.rank({"none": []}).selected() == ["none"]


def test_a_score_does_not_depend_on_the_rest_of_the_suite(shipped, results):
    long = [np.array([0, 9e4 + 0j]), wavy(5000, spacing_m=5)]
    roads = [results.roads[row] for row in range(200)]
    together = shipped.model.score(Roads.of(long + roads)).take(np.arange(2, 202, 20))
    alone = Scores.join([shipped.model.score(Roads.of([road])) for road in roads[::20]])
    for name in ("logit", "head_logits", "auxiliary_outputs"):
        np.testing.assert_allclose(getattr(together, name), getattr(alone, name), atol=2e-3)


def test_a_budget_passes_over_what_does_not_fit(shipped):
    long, short = ([(p.real, p.imag) for p in road] for road in (wavy(900, 14), wavy(60, 40)))
    ranking = shipped.rank({"long": long, "short": short, "unusable": []})
    assert ranking.ids[0] == "long" and ranking.duration_s[0] > ranking.duration_s[1] + 1
    assert ranking.within(ranking.duration_s[1] + 1).ids == ["short"]
    assert ranking.within(1e9).ids == ["long", "short"]


def test_an_invalid_test_goes_last_and_takes_no_budget(shipped):
    suite = roadrank.read(ODD_FILES / "invalid-first")
    ranking = shipped.rank(suite)
    assert ranking.ids == ["3", "1", "2"] and np.isnan(ranking.risk[-1])
    assert ranking.within(np.nansum(ranking.duration_s) + 1).ids == ["3", "1"]


def bend(straight_m, radius_m, degrees):
    along_m = np.arange(0, straight_m + 100, 0.5)
    heading = np.sign(degrees) * np.clip(
        (along_m - straight_m) / radius_m, 0, np.radians(abs(degrees))
    )
    return np.append(0, (0.5 * np.exp(1j * heading)).cumsum())


@pytest.mark.parametrize("degrees", [60, 90, -90, 135, 180])
@pytest.mark.parametrize("dense", [False, True], ids=["three points", "a point every metre"])
def test_a_corner_is_as_risky_as_a_tight_bend_wherever_the_steps_fall(shipped, degrees, dense):
    for straight_m in [*np.arange(144, 150.1, 0.5), 30, 61]:
        way = np.exp(1j * np.radians(degrees)).round(12)
        corner = np.array([0, straight_m, straight_m + 100 * way])
        if dense:
            corner = np.append(np.arange(0, straight_m), straight_m + np.arange(100) * way)
        roads = Roads.of(
            [corner, *(bend(straight_m, radius_m, degrees) for radius_m in (13, 15, 20))]
        )
        risk = shipped.predict(shipped.model.score(roads)).risk
        assert risk[0] >= risk[1:].max() - 0.01, straight_m


@pytest.mark.slow
def test_sparse_points_rank_like_the_spline_through_them(trained, results):
    ranker = Ranker.of(Model(trained, "trained"))
    sparse = [record.road[[*range(0, 197, 20), 196]] for record in results.records()]
    splined = [spline.through(road, 197) for road in sparse]
    ours, best = (
        auc(results.failed, risks(ranker, results.with_roads(Roads.of(r))))
        for r in (sparse, splined)
    )
    assert ours > best - 0.015


@pytest.mark.slow
def test_seconds_are_never_made_up(results):
    ranking = Ranker.of(Model(altered(heads=[Head()] * 3), "untimed")).rank(
        results.take(np.arange(20))
    )
    assert np.isnan(ranking.duration_s).all() and np.isfinite(ranking.risk).all()
    with pytest.raises(UserError, match="needs durations"):
        ranking.within(600)


@pytest.mark.slow
def test_objectives_trade_apfd_for_apfdc(trained, results):
    ranker, scores = Ranker.of(Model(trained, "trained")), {}
    for objective in ("apfd", "balanced", "apfdc"):
        rows = ranker.with_objective(objective).rank(results).rows
        scores[objective] = of_order(results.failed[rows], results.duration_s[rows])
    assert scores["apfd"]["apfd"] - scores["balanced"]["apfd"] <= 0.002
    assert scores["apfd"]["apfdc"] < scores["balanced"]["apfdc"] < scores["apfdc"]["apfdc"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: SHIPPED_MODEL.read_bytes()[:5000], "not a usable model"),
        (
            lambda: re.sub(rb"(roadrank.format\x12\x01)\d", rb"\g<1>9", SHIPPED_MODEL.read_bytes()),
            "upgrade",
        ),
        (
            lambda: altered(features={"_target_": "os.system", "command": "touch ran"}),
            "needs the plug-in",
        ),
        (lambda: altered(calibration=(float("nan"), 1.0)), "not finite"),
    ],
)
def test_a_bad_model_file_is_refused(content, message):
    Path("bad.onnx").write_bytes(content())
    with pytest.raises(UserError, match=message):
        roadrank.load("bad.onnx")
    assert not Path("ran").exists()


def test_a_card_keeps_the_parameters_of_its_set_ups():
    heads = [Head(), Head(SetUp(0.7, None, 0.95, (("weather", "fog"),)), (0.1, 0.9))]
    metadata = Card(features={}, network={}, gap_steps=0, heads=heads).to_metadata()
    assert metadata["roadrank.format"] == "4"
    assert Card.from_metadata(metadata).heads == heads
