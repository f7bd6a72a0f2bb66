"""More information never makes the order worse.

The results here are of a stand-in driver that the shipped model was not trained on.
benchmarks/histories.py measures the same on real results.
"""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from helpers import risks, wavy

import roadrank
from roadrank.evaluation.metrics import auc
from roadrank.ranking.model import Model
from roadrank.ranking.ranker import Ranker
from roadrank.ranking.twins import shared_among_twins
from roadrank.results.result import Result
from roadrank.results.testset import TestSet
from roadrank.roads.geometry import Roads


@pytest.fixture(scope="module")
def shipped():
    return roadrank.load("shipped")


def order_auc(ranker, tests):
    return auc(tests.failed, -ranker.rank(tests).rows.argsort())


def flipped(tests, count, seed=0):
    return replace(
        tests, outcome=tests.outcome ^ (np.random.default_rng(seed).permutation(len(tests)) < count)
    )


def test_history_adapts_the_order_to_another_driver(shipped, results):
    assert not shipped.model.seen.contains(results.signatures).any()
    new = results.take(np.arange(1000, 1500))
    plain, few, many = (
        order_auc(shipped.with_history(results.take(np.arange(size))), new) for size in (0, 10, 300)
    )
    assert few > plain - 0.02 and many > plain + 0.08


@pytest.mark.parametrize(
    ("failures", "passes"), [(1, 0), (30, 0), (200, 0), (30, 2), (0, 1), (0, 100)]
)
def test_a_one_sided_history_keeps_the_order_and_the_budget(shipped, results, failures, passes):
    rows = np.append(
        np.flatnonzero(results.failed)[:failures], np.flatnonzero(~results.failed)[:passes]
    )
    adapted, new = shipped.with_history(results.take(rows)), results.take(np.arange(1000, 1500))
    assert order_auc(adapted, new) > order_auc(shipped, new) - 0.02
    assert len(adapted.rank(new).selected()) < 0.6 * len(new)
    if len(rows) > 1:
        assert new.duration_s[adapted.rank(new).within(1500).rows].sum() == pytest.approx(
            1500, rel=0.25
        )


def test_the_level_follows_a_driver_who_always_passes_or_mostly_fails(shipped, results):
    new = results.take(np.arange(1000, 1200))
    passing = replace(results.take(np.arange(100)), outcome=np.zeros(100, np.int8))
    failing = flipped(replace(results.take(np.arange(1000)), outcome=np.ones(1000, np.int8)), 100)
    assert risks(shipped.with_history(passing), new).mean() < 0.1
    assert risks(shipped.with_history(failing), new).mean() == pytest.approx(0.9, abs=0.03)


def with_stretched_copies(tests, scale=1):
    factors = [scale, 1.003 * scale, 1.006 * scale]
    copies = [Roads.of([road * factor for road in tests.roads]) for factor in factors]
    return TestSet.join([tests.with_roads(roads) for roads in copies])


@pytest.mark.parametrize("scale", [1, 5])
def test_a_road_and_its_stretched_copies_count_once_at_any_length(results, scale):
    tests = with_stretched_copies(results.take(np.arange(40)), scale)
    assert shared_among_twins(np.ones(120), tests.signatures) == pytest.approx(1 / 3)


def test_stretched_copies_in_a_history_hardly_move_the_risks(shipped, results):
    """They move them a little, since the network scores a stretched road a little differently."""
    history = results.take(np.arange(40))
    new = results.take(np.arange(1000, 1200))
    plain = risks(shipped.with_history(history), new)
    with_copies = risks(shipped.with_history(with_stretched_copies(history)), new)
    assert np.abs(with_copies - plain).mean() < 0.01


def test_a_road_counts_its_own_runs_flaky_ones_included(shipped):
    road = wavy(200, 40)

    def risk_after(*outcomes):
        history = TestSet.of([Result("old", road.round(2) + 100, outcome) for outcome in outcomes])
        return shipped.with_history(history).rank(TestSet.of([Result("new", road)])).risk[0]

    assert risk_after(0) <= risk_after() < risk_after(1) < risk_after(1, 1, 1)
    assert risk_after(*[1] * 10, *[0] * 30) == pytest.approx(0.25, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("share", [0, 0.01, 0.04, 0.1])
def test_a_flaky_rerun_of_the_training_results_does_no_harm(trained, results, share):
    ranker = Ranker.of(Model(trained, "trained"))
    seen, new = (
        results.take(ranker.model.seen.contains(results.signatures) == side)
        for side in (True, False)
    )
    adapted = ranker.with_history(flipped(seen, share * len(seen)))
    assert (risks(adapted, new) == risks(ranker, new)).all()
    assert order_auc(adapted, seen) > order_auc(ranker, seen) - 0.02


@pytest.mark.slow
def test_the_training_roads_under_another_driver_do_count(trained, results):
    ranker = Ranker.of(Model(trained, "trained"))
    seen, new = (
        results.take(ranker.model.seen.contains(results.signatures) == side)
        for side in (True, False)
    )
    assert auc(new.failed, risks(ranker.with_history(flipped(seen, len(seen))), new)) < 0.2


def test_history_refits_the_seconds(shipped, results):
    adapted, new = (
        shipped.with_history(results.take(np.arange(200))),
        results.take(np.arange(200, 600)),
    )
    assert "reference" in shipped.seconds_label and "your" in adapted.seconds_label
    assert shipped.rank(new).duration_s.mean() > 3 * new.duration_s.mean()
    ranking = adapted.rank(new)
    assert ranking.duration_s.mean() == pytest.approx(new.duration_s.mean(), rel=0.07)
    assert np.corrcoef(ranking.duration_s, new.duration_s[ranking.rows])[0, 1] > 0.5


@pytest.mark.slow
def test_noisy_copies_of_one_road_take_memory_in_proportion(shipped):
    rng, road = np.random.default_rng(0), wavy()
    copies = TestSet.of(
        [
            Result(str(n), road + rng.normal(0, 0.03, (151, 2)) @ [1, 1j], n % 4 // 3)
            for n in range(6000)
        ]
    )
    tracemalloc.start()
    risk = shipped.with_history(copies).rank(copies).risk
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 4 * copies.roads.points.nbytes and np.median(risk) == pytest.approx(
        0.25, abs=0.02
    )


def test_one_hung_run_does_not_spoil_the_budget(shipped, results):
    history = results.take(np.arange(20))
    hung = replace(history, duration_s=history.duration_s * ([1000] + [1] * 19))
    suite = results.take(np.arange(1000, 1500))
    chosen = shipped.with_history(hung).rank(suite).within(1500)
    assert suite.duration_s[chosen.rows].sum() == pytest.approx(1500, rel=0.25)


def test_runs_can_share_the_scores_of_their_road(shipped, results):
    tests = results.take(np.arange(30))
    roads = Roads.of([wavy()[:1], *tests.roads])  # the first is unusable
    scores = shipped.model.score(roads, identify=True)
    road_index = np.random.default_rng(0).integers(len(roads), size=200)
    failed = np.append(True, tests.failed)[road_index]

    shared = shipped.adapted_to(scores, failed, road_index=road_index)
    copied = shipped.adapted_to(shipped.model.score(roads.take(road_index), identify=True), failed)

    assert shared.adaptation.size == copied.adaptation.size == (road_index > 0).sum() < 200
    np.testing.assert_allclose(shared.predict(scores).risk, copied.predict(scores).risk, atol=1e-4)


def test_runs_without_weight_change_no_risk(shipped, results):
    tests = results.take(np.arange(100))
    scores = shipped.model.score(tests.roads, identify=True)
    weight = (np.arange(100) < 40).astype(float)

    def risk_after(*history, **options):
        return shipped.adapted_to(*history, **options).predict(scores).risk

    first_40 = risk_after(scores.take(weight > 0), tests.failed[:40])
    assert risk_after(scores, tests.failed, weight=weight) == pytest.approx(first_40)
    assert (
        risk_after(scores, tests.failed, weight=0 * weight) == shipped.predict(scores).risk
    ).all()
