from types import SimpleNamespace

import numpy as np
import optuna
import pytest

from roadrank.evaluation.jackknife import Estimate
from roadrank.reports.sweep import importance_png
from roadrank.results.target import OUTCOME
from roadrank.tuning.ranked_trials import ScoredTrial, best_first
from roadrank.tuning.summary import SweepSummary, importances

BY_SCORE = SimpleNamespace(inference_time=False)
UNTUNED = ScoredTrial(0, True, {}, [], score=0.8, lead=None, inference_us=None)


def tuned(number, lead, standard_error):
    without_block = lead + standard_error / np.sqrt(39) * np.tile([-1, 1], 20)
    estimate = Estimate(lead, without_block.tolist())
    return ScoredTrial(number, False, {"rate": number}, [], 0.8 + lead, estimate, None)


def summary_of(*trials, tuned_count=None):
    ranked = best_first([UNTUNED, *trials], BY_SCORE)
    return SweepSummary(OUTCOME, "folds", ranked, tuned_count or len(trials), {})


def test_the_untuned_recipe_is_kept_against_a_lead_within_two_standard_errors():
    summary = summary_of(tuned(1, 0.02, 0.011), tuned(2, -0.01, 0.001))
    assert [trial.number for trial in summary.ranked] == [0, 1, 2]
    assert summary.sentences() == [
        "The untuned recipe is kept, with AUC 0.800. No trial is clearly better."
    ]


def test_a_sure_lead_wins_over_a_larger_one_that_is_unsure():
    summary = summary_of(tuned(1, 0.04, 0.1), tuned(2, 0.03, 0.005))
    assert [trial.number for trial in summary.ranked] == [2, 0, 1]
    assert (
        "0.830, where the untuned recipe has 0.800. That lead is beyond" in summary.sentences()[0]
    )


def test_the_best_of_many_trials_needs_a_larger_lead_to_be_beyond_noise():
    assert summary_of(tuned(1, 0.025, 0.01)).beyond_noise
    of_twenty = summary_of(tuned(1, 0.025, 0.01), tuned_count=20)
    assert not of_twenty.beyond_noise and "may be noise" in of_twenty.sentences()[0]


def test_the_table_shows_the_untuned_recipe_however_many_trials_beat_it():
    table = summary_of(*(tuned(number, number / 100, 0.001) for number in range(1, 9))).table()
    assert [row[0] for row in table.rows] == ["8", "7", "6", "5", "4", "0"]
    assert table.rows[0] == ["8", "0.880", "+0.080 ± 0.001", "rate=8"]
    assert table.rows[-1] == ["0", "0.800", "", "the untuned recipe"]


def test_the_fastest_trial_near_the_best_score_wins():
    trials = [
        ScoredTrial(number, False, {}, [], score, None, inference_us)
        for number, (score, inference_us) in enumerate(
            [(0.9, 50), (0.8, 1), (0.897, 20), (0.85, 5)]
        )
    ]
    options = SimpleNamespace(inference_time=True, auc_tolerance=0.005)
    assert [trial.number for trial in best_first(trials, options)] == [2, 0, 3, 1]


def study_of(trial_count):
    """A high AUC needs `rate` near 0.7, and `decay` only makes the bad trials worse."""

    def auc(trial):
        distance = abs(trial.suggest_float("rate", 0, 1) - 0.7)
        decay = trial.suggest_float("decay", 0, 1)
        return 1 - distance - (decay if distance > 0.15 else 0)

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler(0))
    study.tell(study.ask(), 0.5)  # the untuned recipe, which has no parameters
    study.optimize(auc, trial_count)
    return study


def test_importance_is_for_reaching_a_high_auc():
    shares = importances(study_of(60))
    assert shares["rate"] > 0.7
    assert sum(shares.values()) == pytest.approx(1)


def test_importance_needs_ten_trials_for_each_setting():
    assert importances(study_of(0)) == importances(study_of(19)) == {}
    assert importances(study_of(20)).keys() == {"rate", "decay"}


def test_a_name_in_a_chart_is_not_read_as_a_formula():
    assert importance_png({r"$\nonsense$": 1.0}, "AUC").startswith(b"\x89PNG")
