"""The gate's error rates, by simulation. docs/promotion.md gives them from more draws."""

from statistics import NormalDist

import numpy as np
import pytest

from roadrank import UserError
from roadrank.evaluation.significance import Comparison, gain
from roadrank.gate.checks import check_ranking
from roadrank.gate.evidence import Rankings
from roadrank.gate.thresholds import read_thresholds

THRESHOLDS = read_thresholds()


def separation(auc):
    return 2**0.5 * NormalDist().inv_cdf(auc)


def drawn(
    rng,
    challenger_auc,
    incumbent_auc,
    roads=400,
    failing=160,
    correlation=0.6,
    runs=1,
    history=0.3,
    campaigns=0,
):
    """Binormal scores. `history` is how much a history changes them, and in `campaigns` each model has its own luck."""
    failed = rng.permutation(np.arange(roads) < failing)
    noise = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], roads).T
    scores = noise + np.outer([separation(challenger_auc), separation(incumbent_auc)], failed)
    road = cluster = np.arange(roads).repeat(runs)
    if campaigns:
        cluster = rng.choice(campaigns, roads, p=rng.dirichlet([3] * campaigns))
        scores += rng.normal(0, 0.4, (2, campaigns, 2))[:, cluster, failed.astype(int)]
    adapted = scores + history * rng.normal(size=scores.shape)
    plain = Comparison(failed[road], cluster, 0 * road, *scores[:, road])
    with_history = Comparison(failed[road], cluster, cluster % 5, *adapted[:, road])
    return Rankings(
        plain, with_history, plain.first, road < 0, road, np.array(["a", "b"], object)[road % 2]
    )


def failed_checks(rankings):
    return [check.name for check in check_ranking(rankings, THRESHOLDS) if not check.passed]


def share_promoted(trials, *aucs, **settings):
    rng = np.random.default_rng(0)
    return np.mean([not failed_checks(drawn(rng, *aucs, **settings)) for _ in range(trials)])


EQUAL = [
    {},
    {"correlation": 0},
    {"history": 0},
    {"history": 2},
    {"roads": 60, "failing": 15},
    {"roads": 100, "failing": 40, "runs": 4},
    {"campaigns": 5},
    {"campaigns": 20},
]


@pytest.mark.parametrize("settings", EQUAL, ids=str)
def test_an_equally_good_challenger_is_promoted_5_percent_of_the_time_at_most(settings):
    assert share_promoted(1000, 0.88, 0.88, **settings) <= 0.05 + 2 * (0.05 * 0.95 / 1000) ** 0.5


def test_auc_093_against_088_on_400_roads_is_promoted_at_least_90_percent_of_the_time():
    assert share_promoted(1000, 0.93, 0.88) >= 0.9


def test_the_standard_error_is_that_of_resampling_roads():
    rng = np.random.default_rng(0)
    comparison = drawn(rng, 0.9, 0.85, runs=2).without_history
    resamples = [(2 * rng.integers(400, size=400)[:, None] + [0, 1]).ravel() for _ in range(500)]
    spread = np.std([gain(comparison.take(rows)).difference for rows in resamples])
    assert gain(comparison).standard_error == pytest.approx(spread, rel=0.12)


@pytest.mark.parametrize("way", ["without_history", "with_history"])
def test_a_gain_in_one_way_is_enough_unless_the_other_loses(way):
    rankings = drawn(np.random.default_rng(0), 0.95, 0.8)
    comparison = getattr(rankings, way)
    comparison.second[:] = comparison.first
    assert failed_checks(rankings) == []
    comparison.second[:] += comparison.failed
    assert "no loss" in failed_checks(rankings) and "gain" not in failed_checks(rankings)


def test_a_gain_overall_does_not_excuse_a_clearly_worse_campaign():
    rankings = drawn(np.random.default_rng(0), 0.98, 0.75, roads=1000, failing=400)
    rankings.campaign[:100] = "small"
    rankings.without_history.first[:100] = 3 - rankings.without_history.first[:100]
    assert failed_checks(rankings) == ["campaigns"]


def test_a_file_replaces_some_thresholds(tmp_path):
    (tmp_path / "strict.yaml").write_text("significance: 1e-3")
    strict = read_thresholds("strict.yaml")
    assert (strict.significance, strict.min_apfd_gain) == (0.001, THRESHOLDS.min_apfd_gain)
    (tmp_path / "wrong.yaml").write_text("alpha: 0.1")
    with pytest.raises(UserError, match=r"no setting 'gate\.alpha'"):
        read_thresholds("wrong.yaml")
