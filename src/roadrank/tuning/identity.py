"""What a study began with. It resumes under other code, but not other data, settings or space."""

import hashlib
import json
import logging
from dataclasses import dataclass, replace

import optuna

from roadrank.config.composing import Values, flattened
from roadrank.errors import UserError
from roadrank.registry.runs import Run
from roadrank.system import plugins
from roadrank.training.data import Dataset
from roadrank.training.recipe import Recipe

log = logging.getLogger(__name__)

# The data is compared by its fingerprint, and neither of the others changes what a trial scores.
_IGNORED_GROUPS = ("data", "sweep", "gate")
# A study may move to another machine.
_HARDWARE_SETTINGS = ("trainer.threads", "trainer.accelerator")
# So that the message stays one line.
_MAX_SETTINGS_NAMED = 5


@dataclass(frozen=True)
class StudyIdentity:
    data: str  # the results' fingerprint, and how they are split
    space: Values
    inference_time: bool  # whether speed is a second objective
    settings: dict[str, str]  # by dotted key
    code: str | None  # a digest, which a study of layout 1 lacks

    @classmethod
    def of(cls, base: Recipe, dataset: Dataset, space: Values) -> "StudyIdentity":
        groups = {key: value for key, value in base.values.items() if key not in _IGNORED_GROUPS}
        settings = {
            key: value for key, value in flattened(groups).items() if key not in _HARDWARE_SETTINGS
        }
        # The default weights are part of the release, so they may change as its code may.
        settings["starting weights"] = "" if base.config.init == "auto" else base.weights_digest
        return cls(
            data=f"{dataset.results.fingerprint} by {dataset.split_by}",
            space=space,
            inference_time=base.config.sweep.inference_time,
            settings=settings,
            code=plugins.code_digest(base.settings),
        )

    @classmethod
    def from_stored(cls, stored: Values) -> "StudyIdentity":
        space, inference_time = json.loads(stored["search space"])
        return cls(stored["data"], space, inference_time, stored["settings"], stored.get("code"))

    def to_stored(self) -> Values:
        """As a study of layout 2 holds it, in its user attribute `identity`."""
        return {
            "data": self.data,
            "search space": self.search_text(),
            "settings": self.settings,
            "code": self.code,
        }

    def search_text(self) -> str:
        """Compared as text, since the range 1 to 4 is not the range 1.0 to 4.0."""
        return json.dumps([self.space, self.inference_time], sort_keys=True)

    def default_name(self) -> str:
        text = json.dumps(self.to_stored(), sort_keys=True)
        return f"sweep-{hashlib.sha256(text.encode()).hexdigest()[:10]}"


def start_or_resume(study: optuna.Study, identity: StudyIdentity, run: Run | None) -> Values:
    """Checks that the study may go on under this identity, and returns the space that it searches.

    `run` is the study's MLflow run, if it has one.
    """
    original = StudyIdentity.from_stored(study.user_attrs.get("identity", identity.to_stored()))
    space = study.user_attrs.get("space") or original.space
    if original.code is None:
        original = _upgrade_layout_1(original, identity, run)
    changes = _changes(original, identity)
    if changes:
        raise UserError(
            f"the study {study.study_name} began with other {' and '.join(changes)}; "
            "choose another sweep.name"
        )
    if original.code != identity.code:
        log.warning(
            "The code has changed since %s last ran; it resumes with its %d trials",
            study.study_name,
            len(study.trials),
        )
    study.set_user_attr("identity", identity.to_stored())
    study.set_user_attr("space", space)
    return dict(space)


def _upgrade_layout_1(
    original: StudyIdentity, current: StudyIdentity, run: Run | None
) -> StudyIdentity:
    # Layout 1 holds only a digest of the settings, but its MLflow run lists them.
    upgraded = replace(original, settings=run.params() if run else {})
    # The default ranges have changed since. Such a study keeps its own, so only keys must match.
    if original.space.keys() == current.space.keys():
        return replace(upgraded, space=current.space)
    return upgraded


def _changes(original: StudyIdentity, current: StudyIdentity) -> list[str]:
    changes = []
    if original.data != current.data:
        changes.append("data")
    if original.search_text() != current.search_text():
        changes.append("search space")
    settings = _changed_settings(original, current)
    if settings:
        changes.append(f"settings ({', '.join(settings[:_MAX_SETTINGS_NAMED])})")
    return changes


def _changed_settings(original: StudyIdentity, current: StudyIdentity) -> list[str]:
    if original.code == current.code:
        keys = original.settings.keys() | current.settings.keys()
    else:
        # The user cannot have changed a setting that only one of the two releases has.
        keys = original.settings.keys() & current.settings.keys()
        # Release 0.1.0 recorded its default batch size as a number. The default is now null.
        if current.settings.get("trainer.batch_size") == "null":
            keys.discard("trainer.batch_size")
    return sorted(key for key in keys if original.settings.get(key) != current.settings.get(key))
