"""What each stage of the pipeline depends on, where DVC cannot see it.

That is the composed config, the installed code, the starting weights and the data. DVC runs a
stage again when its summary here changes.
"""

import hashlib
import os
from collections.abc import Sequence

from roadrank.config.composing import Values, checked, compose_config
from roadrank.config.overrides import key_of
from roadrank.config.schema import Config
from roadrank.registry.refs import PRETRAINED, resolve
from roadrank.results.files import find_files
from roadrank.system import plugins


def stage_inputs(overrides: Sequence[str]) -> dict[str, Values]:
    """A summary for each stage, by its name. Each is the same on any machine, so it has no path."""
    values = compose_config(overrides)
    config = checked(values)
    training = _training_inputs(values, config)
    # A setting that is given is not searched, even if it is given its default.
    fixed = sorted(key for key in map(key_of, overrides) if key in config.sweep.space)
    return {
        "prepare": _data_inputs(values, config),
        "sweep": training | {"sweep": values["sweep"] | {"storage": None}, "fixed": fixed},
        "train": training,
        "promote": values["gate"] | {"code": plugins.package_digest()},
    }


def _data_inputs(values: Values, config: Config) -> Values:
    is_simulated = not config.data.paths
    return values["data"] | {
        "path": None,
        "files": _files_digest(config.data.paths),
        "seed": config.seed if is_simulated else None,
        "code": plugins.package_digest(),
    }


def _training_inputs(values: Values, config: Config) -> Values:
    settings = {
        key: value for key, value in values.items() if key not in ("data", "gate", "sweep", "init")
    }
    return settings | {
        "init": _weights_digest(config),
        "split_by": config.data.split_by,
        "code": plugins.code_digest(settings),
    }


def _files_digest(sources: list[str]) -> str:
    digest = hashlib.sha256()
    for path in sorted(find_files(sources)):
        digest.update(os.fsencode(path.name))
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _weights_digest(config: Config) -> str | None:
    """Of the model file itself, since an alias such as `champion` can move."""
    if not config.init:
        return None
    reference = PRETRAINED if config.init == "auto" else config.init
    return hashlib.sha256(resolve(reference, config.model_name).read()).hexdigest()
