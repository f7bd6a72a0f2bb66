"""The gate's error rates, by simulation. docs/promotion.md gives them from more draws."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np
import pytest

from roadrank import UserError
from roadrank.evaluation.significance import Comparison, gain
from roadrank.gate.checks import check_ranking
from roadrank.gate.rankings import Rankings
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
    set_ups=1,
):
    """Binormal scores for a challenger and an incumbent.

    `history` is how much a history changes them. In each of the `campaigns`, each model has a
    random bias. The roads are dealt out evenly to the `set_ups`.
    """
    failed = rng.permutation(np.arange(roads) < failing)
    noise = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], roads).T
    scores = noise + np.outer([separation(challenger_auc), separation(incumbent_auc)], failed)
    road = cluster = np.arange(roads).repeat(runs)
    if campaigns:
        cluster = rng.choice(campaigns, roads, p=rng.dirichlet([3] * campaigns))
        scores += rng.normal(0, 0.4, (2, campaigns, 2))[:, cluster, failed.astype(int)]
    adapted = scores + history * rng.normal(size=scores.shape)
    set_up = road % set_ups
    plain = Comparison(failed[road], cluster, set_up, *scores[:, road])
    fold = cluster % 5 * set_ups + set_up
    return Rankings(
        without_history=plain,
        with_history=Comparison(failed[road], cluster, fold, *adapted[:, road]),
        file_risk=plain.first,
        trained_on=np.zeros(len(road), bool),
        family=road,
        campaign=np.array(["a", "b"], object)[road // set_ups % 2],
        set_up=np.array([f"set-up {number}" for number in range(set_ups)], object)[set_up],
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
    {"set_ups": 2},
]


@pytest.mark.slow
@pytest.mark.parametrize("settings", EQUAL, ids=str)
def test_an_equally_good_challenger_is_promoted_5_percent_of_the_time_at_most(settings):
    assert share_promoted(1000, 0.88, 0.88, **settings) <= 0.05 + 2 * (0.05 * 0.95 / 1000) ** 0.5


@pytest.mark.slow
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


@pytest.mark.parametrize("mode", ["without_history", "with_history"])
def test_a_gain_under_one_set_up_does_not_hide_a_loss_under_another(mode):
    rankings = drawn(np.random.default_rng(0), 0.99, 0.75, roads=1000, failing=400, set_ups=4)
    assert failed_checks(rankings) == []
    comparison = getattr(rankings, mode)
    losing = rankings.set_up == "set-up 3"
    comparison.first[losing] = (comparison.second - 0.5 * comparison.failed)[losing]
    (refusal,) = [check for check in check_ranking(rankings, THRESHOLDS) if not check.passed]
    assert refusal.name == "no loss"
    assert refusal.detail.startswith(f"Under set-up 3, APFD {mode.replace('_', ' ')} is 0.")
    assert failed_checks(replace(rankings, set_up=np.full(1000, "all alike", object))) == []


def test_a_refusal_gives_the_difference_and_its_p_value():
    rankings = drawn(np.random.default_rng(0), 0.86, 0.88, history=0)
    rankings = replace(rankings, with_history=rankings.without_history)
    apfd = gain(rankings.without_history)
    assert check_ranking(rankings, THRESHOLDS)[0].detail == (
        f"APFD without history is {-apfd.difference:.3f} lower than the champion's "
        f"(p = {apfd.p_value:.2f}). It must be significantly higher (p < 0.05)"
    )


def test_a_significant_gain_below_the_minimum_is_refused():
    rankings = drawn(np.random.default_rng(0), 0.95, 0.8)
    assert check_ranking(rankings, replace(THRESHOLDS, min_apfd_gain=0.02))[0].passed
    refusal = check_ranking(rankings, replace(THRESHOLDS, min_apfd_gain=0.2))[0]
    assert not refusal.passed and refusal.detail.endswith("by more than 0.2")


def test_a_file_replaces_some_thresholds(tmp_path):
    (tmp_path / "strict.yaml").write_text("significance: 1e-3")
    strict = read_thresholds("strict.yaml")
    assert (strict.significance, strict.min_apfd_gain) == (0.001, THRESHOLDS.min_apfd_gain)
    (tmp_path / "wrong.yaml").write_text("alpha: 0.1")
    with pytest.raises(UserError, match=r"no setting 'gate\.alpha'"):
        read_thresholds("wrong.yaml")
    (tmp_path / "list.yaml").write_text("- 0.1")
    with pytest.raises(UserError, match="must hold lines such as"):
        read_thresholds("list.yaml")
