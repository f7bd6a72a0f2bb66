import math

import numpy as np
import pytest

from roadrank.evaluation.jackknife import estimate
from roadrank.evaluation.metrics import auc


def mean_of(values, cluster):
    return estimate(lambda kept: values[kept].mean(), cluster)


def test_a_mean_has_its_textbook_error_which_copies_in_a_cluster_do_not_shrink():
    values = np.random.default_rng(0).normal(size=40)
    textbook = values.std(ddof=1) / math.sqrt(40)
    assert mean_of(values, np.arange(40)).standard_error == pytest.approx(textbook)
    copied = mean_of(values.repeat(5), np.arange(40).repeat(5))
    assert copied.standard_error == pytest.approx(textbook)


def test_of_two_equally_good_orders_one_is_ahead_beyond_noise_about_once_in_twenty():
    rng = np.random.default_rng(0)
    failed = np.arange(120) < 40

    def auc_of(score):
        return estimate(lambda kept: auc(failed[kept], score[kept]), np.arange(120))

    p_values = []
    for _ in range(200):
        shared = failed + rng.normal(size=120)
        first, second = shared + 0.3 * rng.normal(size=(2, 120))
        p_values.append(auc_of(first).minus(auc_of(second)).p_value())
    assert 0.02 <= np.mean(np.array(p_values) < 0.05) <= 0.08


def test_a_score_that_hangs_on_one_road_shows_nothing():
    failed = np.arange(10) == 9
    perfect = estimate(lambda kept: auc(failed[kept], np.arange(10.0)[kept]), np.arange(10))
    assert perfect.value == 1 and perfect.p_value(above=0.5) == 0.5
    assert perfect.finite_standard_error is None
