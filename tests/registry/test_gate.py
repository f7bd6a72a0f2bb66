from statistics import NormalDist

import numpy as np
import pytest

from roadrank import UserError
from roadrank.registry import gate

THRESHOLDS = gate.Thresholds.read()


def comparison(rng, challenger_auc, incumbent_auc, roads=400, failing=160, correlation=0.6, runs=1):
    """Binormal scores in five rounds and two campaigns. Real models' errors correlate more: see docs/promotion.md."""
    failed = rng.permutation(np.arange(roads) < failing)
    noise = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], roads).T
    scores = noise + np.outer([2**0.5 * NormalDist().inv_cdf(auc) for auc in (challenger_auc, incumbent_auc)], failed)
    road = np.arange(roads).repeat(runs)
    return gate.Comparison(failed[road], road, road % 5, np.array(["a", "b"], object)[road % 2], *scores[:, road])


def share_promoted(trials, *aucs, **settings):
    rng = np.random.default_rng(0)
    checks = (gate.check_ranking(comparison(rng, *aucs, **settings), THRESHOLDS) for _ in range(trials))
    return np.mean([all(check.passed for check in each) for each in checks])


@pytest.mark.parametrize(
    "settings", [{}, {"correlation": 0}, {"roads": 60, "failing": 15}, {"roads": 100, "failing": 40, "runs": 4}]
)
def test_an_equally_good_challenger_is_promoted_at_most_5_percent_of_the_time(settings):
    assert share_promoted(1500, 0.88, 0.88, **settings) <= 0.05


def test_auc_093_against_088_on_400_roads_is_promoted_at_least_90_percent_of_the_time():
    assert share_promoted(1000, 0.93, 0.88) >= 0.9


def test_the_standard_error_is_that_of_resampling_roads():
    rng = np.random.default_rng(0)
    drawn = comparison(rng, 0.9, 0.85, runs=2)
    resamples = [(2 * rng.integers(400, size=400)[:, None] + [0, 1]).ravel() for _ in range(500)]
    spread = np.std([gate.gain(drawn.take(rows)).apfd for rows in resamples])
    assert gate.gain(drawn).standard_error == pytest.approx(spread, rel=0.12)


def test_a_gain_overall_does_not_excuse_a_clearly_worse_campaign():
    drawn = comparison(np.random.default_rng(0), 0.98, 0.75, roads=1000, failing=400)
    drawn.campaign[:100] = "small"
    drawn.challenger[:100] = 3 - drawn.challenger[:100]
    gain, campaigns = gate.check_ranking(drawn, THRESHOLDS)
    assert gain.passed and not campaigns.passed and campaigns.detail.startswith("'small' loses 0.")


def test_a_file_replaces_some_thresholds(tmp_path):
    (tmp_path / "strict.yaml").write_text("significance: 1e-3")
    strict = gate.Thresholds.read("strict.yaml")
    assert (strict.significance, strict.min_apfd_gain) == (0.001, THRESHOLDS.min_apfd_gain)
    (tmp_path / "wrong.yaml").write_text("alpha: 0.1")
    with pytest.raises(UserError, match="no threshold 'alpha'"):
        gate.Thresholds.read("wrong.yaml")
