"""What a study began with. It resumes under other code, but not on other data, settings or search space."""

import hashlib
import json
import logging

import optuna

from roadrank.config.composing import Values, flattened
from roadrank.errors import require
from roadrank.registry.runs import Run
from roadrank.system import plugins
from roadrank.training.data import Dataset
from roadrank.training.recipe import Recipe

log = logging.getLogger(__name__)

_HARDWARE = ("trainer.threads", "trainer.accelerator")  # a study may move to another machine


def identity_of(base: Recipe, dataset: Dataset, space: Values) -> Values:
    settings = flattened(
        {key: value for key, value in base.values.items() if key not in ("sweep", "gate", "data")}
    )
    settings["starting weights"] = "" if base.config.init == "auto" else base.weights_digest
    return {
        "data": f"{dataset.results.fingerprint} by {dataset.split_by}",
        "search space": json.dumps([space, base.config.sweep.inference_time], sort_keys=True),
        "settings": {key: value for key, value in settings.items() if key not in _HARDWARE},
        "code": plugins.code_digest(base.settings),
    }


def default_name(identity: Values) -> str:
    return f"sweep-{hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:10]}"


def space_to_resume(study: optuna.Study, identity: Values, run: Run | None) -> Values:
    """Checks the identity against the study's, records it, and gives the space that the study searches."""
    began = dict(study.user_attrs.get("identity", identity))
    space = study.user_attrs.get("space") or json.loads(began["search space"])[0]
    if "code" not in began:
        # Study layout 1 holds only a digest of the settings, so they come from its run. It keeps its own ranges.
        began["settings"] = run.params() if run else {}
        if json.loads(identity["search space"])[0].keys() == space.keys():
            began["search space"] = json.dumps(
                [json.loads(identity["search space"])[0], len(study.directions) > 1], sort_keys=True
            )
    changed = [part for part in ("data", "search space") if began[part] != identity[part]]
    # A setting that only one of two releases has cannot have been changed by the user.
    old, new = began["settings"], identity["settings"]
    keys = (
        old.keys() | new.keys()
        if began.get("code") == identity["code"]
        else old.keys() & new.keys()
    )
    if (
        began.get("code") != identity["code"] and new.get("trainer.batch_size") == "null"
    ):  # 0.1.0 recorded its default
        keys -= {"trainer.batch_size"}
    if differing := sorted(key for key in keys if old.get(key) != new.get(key)):
        changed.append(f"settings ({', '.join(differing[:5])})")
    require(
        not changed,
        f"the study {study.study_name} began with other {' and '.join(changed)}; choose another sweep.name",
    )
    if began.get("code") != identity["code"]:
        log.warning(
            "The code has changed since %s last ran; it resumes with its %d trials",
            study.study_name,
            len(study.trials),
        )
    study.set_user_attr("identity", identity)
    study.set_user_attr("space", space)
    return dict(space)
