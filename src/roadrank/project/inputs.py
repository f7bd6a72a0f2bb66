"""What each stage of the pipeline depends on, where DVC cannot see it.

That is the composed config, the installed code, the starting weights, the data and the registry.
DVC runs a stage again when its summary here changes.
"""

import hashlib
import os
from collections.abc import Sequence

from roadrank.config.composing import Values, checked, compose_config
from roadrank.config.overrides import key_of
from roadrank.config.schema import Config
from roadrank.registry.location import name_for_origin
from roadrank.registry.refs import PRETRAINED, resolve
from roadrank.registry.versions import Registry
from roadrank.results import recorded
from roadrank.results.files import find_files
from roadrank.results.location import name_in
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
        "registry": _registry_identity(config),
    }


def _registry_identity(config: Config) -> int:
    """When the registered model was made, in milliseconds.

    That differs in another registry, and after the model or the registry was deleted, but not if
    the registry only moves or gets another address. The model is made here if need be, or else the
    first training would change this value, and so be run twice.
    """
    origin = "real" if config.data.paths else "simulated"
    registry = Registry(name_for_origin(config.model_name, origin), create=True)
    return int(registry.create().creation_timestamp)


def _files_digest(sources: list[str]) -> str:
    digest = hashlib.sha256()
    paths = []
    for source in sources:
        record = name_in(source)
        if record is None:
            paths.append(source)
        else:  # it may be in a team's database, and it only grows
            digest.update(f"{record}: {recorded.count(record)}".encode())
    for path in sorted(find_files(paths)):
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
