from dataclasses import replace

import optuna
import pytest

from roadrank.errors import UserError
from roadrank.tuning.identity import StudyIdentity, start_or_resume

BEGAN = StudyIdentity(
    data="results by geometry",
    space={"trainer.learning_rate": {"low": 0.001, "high": 0.005}},
    inference_time=False,
    settings={"trainer.schedule": "cosine", "seed": "0", "model._target_": "ours.Network"},
    code="one release",
)
NEW_DEFAULTS = replace(
    BEGAN,
    space={"trainer.learning_rate": {"low": 0.001, "high": 0.01}, "loss": {"choices": ["bce"]}},
    settings=BEGAN.settings | {"trainer.schedule": "one_cycle", "trainer.new": "1"},
    code="the next release",
)


def resumed(current, *overrides):
    study = optuna.create_study()
    start_or_resume(study, BEGAN, [], None)
    start_or_resume(study, current, overrides, None)
    return start_or_resume(study, current, overrides, None)  # the same at each later command


def test_under_new_defaults_a_study_keeps_its_own_settings_and_space():
    assert resumed(NEW_DEFAULTS, "seed=0") == (BEGAN, ["trainer.schedule='cosine'"])


@pytest.mark.parametrize(
    "override, changed",
    [
        ("trainer.schedule=one_cycle", r"settings \(trainer.schedule\)"),
        ("trainer.new=1", r"settings \(trainer.new\)"),
        ("sweep.space.trainer.learning_rate.high=0.01", "search space"),
        ("+sweep.space.loss={choices:[bce]}", "search space"),
    ],
)
def test_a_change_that_the_command_asks_for_is_refused(override, changed):
    with pytest.raises(UserError, match=f"began with other {changed};"):
        resumed(NEW_DEFAULTS, override)


def test_another_network_is_never_taken_for_a_new_default():
    other = replace(NEW_DEFAULTS, settings=BEGAN.settings | {"model._target_": "ours.Lstm"})
    with pytest.raises(UserError, match=r"model\._target_"):
        resumed(other, "model=lstm")


def test_under_the_same_code_every_change_is_refused():
    with pytest.raises(UserError, match="search space and settings"):
        resumed(replace(NEW_DEFAULTS, code=BEGAN.code))
