"""Whether results teach outcomes or margins, and how an order is scored against either."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from roadrank.evaluation.metrics import auc
from roadrank.results.heads import heads_of
from roadrank.results.target import MARGIN, OUTCOME, margins_of, order_score, target_of

COUNT = 400


@pytest.fixture(scope="module")
def passing(results):
    """Each run came a little nearer to failing than the one before."""
    return replace(
        results.take(np.arange(COUNT)),
        outcome=np.zeros(COUNT, np.int8),
        min_oob_distance_m=np.linspace(2, 1, COUNT),
    )


def with_failures(results, count):
    return replace(results, outcome=(np.arange(len(results)) < count).astype(np.int8))


@pytest.mark.parametrize(
    ("size", "failures", "kind"),
    [(400, 0, MARGIN), (400, 24, MARGIN), (400, 25, OUTCOME), (60, 5, MARGIN), (60, 6, OUTCOME)],
)
def test_margins_decide_where_failures_are_few_and_rare(passing, size, failures, kind):
    assert target_of(with_failures(passing.take(np.arange(size)), failures)).kind == kind


def test_margins_that_are_mostly_missing_or_all_equal_teach_nothing(passing):
    mostly_missing = np.where(np.arange(COUNT) < 150, passing.min_oob_distance_m, np.nan)
    for margin in (mostly_missing, np.ones(COUNT)):
        assert target_of(replace(passing, min_oob_distance_m=margin)).kind == OUTCOME


def test_failures_of_software_that_no_longer_counts_do_not_decide(passing):
    counted = np.arange(COUNT) >= 100
    target = target_of(with_failures(passing, 100), counted)
    assert target.kind == MARGIN
    assert (np.isfinite(target.values) == counted).all()


def test_a_failure_is_nearest_and_a_pass_without_a_margin_is_not_scored(passing):
    margin = passing.min_oob_distance_m.copy()
    margin[:2] = np.nan
    target = target_of(replace(with_failures(passing, 1), min_oob_distance_m=margin))
    assert np.nanargmax(target.values) == 0
    assert np.isnan(target.values[1])
    predicted = np.append([1000.0, -5.0], np.arange(COUNT - 2))
    assert target.score(np.arange(COUNT), predicted) == pytest.approx(1)


def test_the_measure_that_tells_more_runs_apart_is_taken(passing):
    mostly_inside = replace(passing, max_oob_share=np.linspace(-5, 0.2, COUNT).clip(0))
    assert (margins_of(mostly_inside) == passing.min_oob_distance_m).all()
    shares_alone = replace(mostly_inside, min_oob_distance_m=np.full(COUNT, np.nan))
    assert margins_of(shares_alone).argmin() == COUNT - 1


def test_each_set_up_ranks_its_own_margins_and_gets_a_head(passing):
    two_speeds = replace(passing, max_speed_kmh=np.repeat([30.0, 60.0], COUNT // 2))
    slow, fast = np.split(target_of(two_speeds).values, 2)
    assert (slow == fast).all()
    set_ups, _ = heads_of(two_speeds)
    assert {set_up.max_speed_kmh for set_up in set_ups} == {30, 60}


@given(st.integers(0, 1000))
def test_the_scores_are_auc_and_spearmans_correlation_with_ties(seed):
    rng = np.random.default_rng(seed)
    values = rng.integers(0, 6, 80).astype(float)
    predicted = values + rng.integers(0, 9, 80)
    group = np.arange(80) % 2
    expected = stats.spearmanr(values, predicted).statistic
    assert order_score(MARGIN, values, predicted) == pytest.approx(expected)
    failed = values > 3
    assert order_score(OUTCOME, failed.astype(float), predicted, group) == pytest.approx(
        auc(failed, predicted, group)
    )
