"""The data, settings and search space that a study began with, and the check that it can resume.

If the code is unchanged, any difference is refused. After an upgrade, a difference may come from a
new default. The study then goes on with its old value, and refuses only what the user overrides.
"""

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass

import optuna

from roadrank.config.composing import Values, flattened
from roadrank.config.overrides import key_of, literal
from roadrank.errors import UserError
from roadrank.registry.runs import Run
from roadrank.system import plugins
from roadrank.training.data import Dataset
from roadrank.training.recipe import Recipe

log = logging.getLogger(__name__)

# Layout 1 holds only a digest of its settings, and layout 2 lists them. Layout 3 adds the two
# settings below, and each trial stores the numbers that its standard error is computed from.
LAYOUT = 3
_SCORING_BEFORE_LAYOUT_3 = {"sweep.folds": "0", "sweep.untuned_first": "false"}

# The data is compared by its fingerprint. Of the sweep's settings, only those of scoring count.
_IGNORED_GROUPS = ("data", "sweep", "gate")
# A study may move to another machine.
_HARDWARE_SETTINGS = ("trainer.threads", "trainer.accelerator")
# A change to one of these is always the user's, and never a new default.
_USERS_SETTINGS = ("_target_", "init", "starting weights", "model_name")
# So that the message stays one line.
_MAX_SETTINGS_NAMED = 5


@dataclass(frozen=True)
class StudyIdentity:
    data: str  # the results' fingerprint, and how they are split
    space: Values
    inference_time: bool  # whether speed is a second objective
    settings: dict[str, str]  # by dotted key
    code: str | None  # a digest, which a study of layout 1 lacks
    layout: int = LAYOUT

    @classmethod
    def of(cls, base: Recipe, dataset: Dataset, space: Values, folds: int) -> "StudyIdentity":
        """`folds` is what `sweep.folds` came to, since its default depends on other settings."""
        options = base.config.sweep
        groups = {key: value for key, value in base.values.items() if key not in _IGNORED_GROUPS}
        groups["sweep"] = {"folds": folds, "untuned_first": options.untuned_first}
        settings = {
            key: value for key, value in flattened(groups).items() if key not in _HARDWARE_SETTINGS
        }
        # The default weights are part of the release, so they may change as its code may.
        settings["starting weights"] = "" if base.config.init == "auto" else base.weights_digest
        return cls(
            data=f"{dataset.results.fingerprint} by {dataset.split_by}",
            space=space,
            inference_time=options.inference_time,
            settings=settings,
            code=plugins.code_digest(base.settings),
        )

    @classmethod
    def stored_in(
        cls, study: optuna.Study, run: Run | None, current: "StudyIdentity"
    ) -> "StudyIdentity":
        """`run` is the study's MLflow run, if it has one."""
        stored = study.user_attrs["identity"]
        space, inference_time = json.loads(stored["search space"])
        # Release 0.2.0 kept a study's own space here, and overwrote the one in its identity.
        space = study.user_attrs.get("space", space)
        layout = stored.get("layout", 2 if "code" in stored else 1)
        settings = stored["settings"]
        if layout == 1:  # only its run lists them, so without that they cannot be checked
            settings = run.params() if run else current.settings
        if layout < 3:
            settings = settings | _SCORING_BEFORE_LAYOUT_3
        return cls(stored["data"], space, inference_time, settings, stored.get("code"), layout)

    def to_stored(self) -> Values:
        """As a study holds it, in its user attribute `identity`."""
        return {
            "layout": self.layout,
            "data": self.data,
            "search space": json.dumps([self.space, self.inference_time], sort_keys=True),
            "settings": self.settings,
            "code": self.code,
        }

    def default_name(self) -> str:
        text = json.dumps(self.to_stored(), sort_keys=True)
        return f"sweep-{hashlib.sha256(text.encode()).hexdigest()[:10]}"


def start_or_resume(
    study: optuna.Study, current: StudyIdentity, overrides: Sequence[str], run: Run | None
) -> tuple[StudyIdentity, list[str]]:
    """What the study began with, and the overrides that restore its settings.

    Raises a UserError if the command asks for anything else.
    """
    if "identity" not in study.user_attrs:
        study.set_user_attr("identity", current.to_stored())
    original = StudyIdentity.stored_in(study, run, current)
    changes = _users_changes(original, current, overrides)
    if changes:
        raise UserError(
            f"the study {study.study_name} began with other {' and '.join(changes)}; "
            "repeat its first command to resume it, or choose another sweep.name"
        )
    restoring = [
        f"{key}={_as_override_value(original.settings[key])}"
        for key in _changed_in_both(original, current)
    ]
    if original.code != current.code:
        log.warning(
            "The code has changed since %s began; it resumes with its %d trials, and its own "
            "search space and settings%s",
            study.study_name,
            len(study.trials),
            f" ({' '.join(restoring)})" if restoring else "",
        )
    return original, restoring


def _users_changes(
    original: StudyIdentity, current: StudyIdentity, overrides: Sequence[str]
) -> list[str]:
    settings = _differing_keys(original.settings, current.settings)
    # Compared as text, since the range 1 to 4 is not the range 1.0 to 4.0.
    space_fields = _differing_keys(flattened(original.space), flattened(current.space))
    if original.code != current.code:
        named = {key_of(override) for override in overrides}
        never_a_default = {
            key
            for key in _changed_in_both(original, current)
            if key.rpartition(".")[2] in _USERS_SETTINGS
        }
        users_settings = (named & current.settings.keys()) | never_a_default
        settings = [key for key in settings if key in users_settings]
        space_fields = [field for field in space_fields if _names_space_field(named, field)]

    changes = []
    if original.data != current.data:
        changes.append("data")
    if space_fields or original.inference_time != current.inference_time:
        changes.append("search space")
    if settings:
        changes.append(f"settings ({', '.join(settings[:_MAX_SETTINGS_NAMED])})")
    return changes


def _changed_in_both(original: StudyIdentity, current: StudyIdentity) -> list[str]:
    """The settings that both releases have, and that differ."""
    keys = _differing_keys(original.settings, current.settings)
    return [key for key in keys if key in original.settings and key in current.settings]


def _differing_keys(first: dict[str, str], second: dict[str, str]) -> list[str]:
    return sorted(key for key in first.keys() | second.keys() if first.get(key) != second.get(key))


def _names_space_field(named: set[str], field: str) -> bool:
    """Whether an override sets a field such as `trainer.max_epochs.low`, or its whole setting."""
    setting, _, _ = field.rpartition(".")
    return bool(named & {setting, f"sweep.space.{setting}", f"sweep.space.{field}"})


def _as_override_value(stored: str) -> str:
    """A stored setting is JSON, unless it is a string."""
    try:
        return literal(json.loads(stored))
    except json.JSONDecodeError:
        return literal(stored)
