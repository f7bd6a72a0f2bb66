from types import SimpleNamespace

import optuna
import pytest

from roadrank.reports.sweep import importance_png
from roadrank.tuning.summary import best_first, importances


def test_the_fastest_trial_near_the_best_auc_wins():
    study = optuna.create_study(directions=["maximize", "minimize"])
    for auc, inference_us in [(0.90, 50), (0.80, 1), (0.897, 20), (0.85, 5)]:
        study.tell(study.ask(), [auc, inference_us])
    options = SimpleNamespace(inference_time=True, auc_tolerance=0.005)
    assert [trial.number for trial in best_first(study, options)] == [2, 0, 3, 1]


def study_of(trial_count):
    """A high AUC needs `rate` near 0.7, and `decay` only makes the bad trials worse."""

    def auc(trial):
        distance = abs(trial.suggest_float("rate", 0, 1) - 0.7)
        decay = trial.suggest_float("decay", 0, 1)
        return 1 - distance - (decay if distance > 0.15 else 0)

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler(0))
    study.optimize(auc, trial_count)
    return study


def test_importance_is_for_reaching_a_high_auc():
    shares = importances(study_of(60))
    assert shares["rate"] > 0.7
    assert sum(shares.values()) == pytest.approx(1)


def test_one_trial_shows_no_importance():
    assert importances(study_of(1)) == {}


def test_a_name_in_a_chart_is_not_read_as_a_formula():
    assert importance_png({r"$\nonsense$": 1.0}).startswith(b"\x89PNG")
