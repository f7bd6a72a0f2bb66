"""Registering a model that exists already: a file, or a version of this or another registry."""

import logging
from dataclasses import dataclass, field

from mlflow.entities import DatasetInput

from roadrank.ranking.model import Model
from roadrank.registry import refs
from roadrank.registry.connection import Denied
from roadrank.registry.flavor.saving import log_model
from roadrank.registry.location import CHALLENGER, name_for_origin
from roadrank.registry.runs import Run
from roadrank.registry.users import current_user
from roadrank.registry.versions import Registry, Version
from roadrank.results import store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ExistingModel:
    """A model, with what the registry that it comes from knows beyond its file."""

    model: Model
    trained_by: str | None = None
    params: dict[str, str] = field(default_factory=dict)
    datasets: list[DatasetInput] = field(default_factory=list)


def read_existing(ref: str, model_name: str) -> ExistingModel:
    """Reads all that is needed, so that another registry can be opened next."""
    if not isinstance(refs.parse(ref, model_name), refs.Registered):
        return ExistingModel(Model.load(refs.resolve(ref)))
    registry, version = refs.version_of(ref, model_name, read_only=True)
    model = Model(registry.model_bytes(version), version.ref)
    trained_by = version.tags.get("trained_by")
    run = Run.find(registry.client, version.run_id)
    if run is None:
        return ExistingModel(model, trained_by)
    return ExistingModel(model, trained_by, run.params(), run.datasets())


def register_existing(existing: ExistingModel, model_name: str) -> tuple[Version, bool]:
    """Makes the model the challenger. Also returns whether that took a new version.

    Verdicts and aliases stay behind, since each registry has its own champion to beat.
    """
    model = existing.model
    registry = Registry(name_for_origin(model_name, model.card.lineage.get("origin")), create=True)
    registry.check_writable()

    version = registry.version_of_file(model.onnx_bytes)
    is_new = False
    if version is None:
        added = _add_version(registry, existing)
        # Another command may have added the same file meanwhile. MLflow numbers versions in the
        # order in which it stores them, so every such command finds the same first one.
        version = registry.version_of_file(model.onnx_bytes) or added
        is_new = version.number == added.number
        if not is_new:
            _withdraw(registry, added)
    registry.set_alias(CHALLENGER, version.number)
    return version, is_new


def _add_version(registry: Registry, existing: ExistingModel) -> Version:
    model = existing.model
    lineage = model.card.lineage
    authorship = {
        "trained_by": existing.trained_by,
        "registered_by": current_user(),
        "registered_from": lineage.get("tool", model.label),
    }
    with Run.start(registry.client, f"register {lineage.get('tool', 'a model')}").running() as run:
        run.log_params(existing.params)
        run.log_final_metrics(model.card.metrics)
        if existing.datasets:
            run.log_datasets(existing.datasets)
        elif "data" in lineage and store.stored_path(lineage["data"]).exists():
            run.log_data(store.read(store.stored_path(lineage["data"])), "training")
        log_model(run, model)
        return registry.add_version(
            run.id, model.onnx_bytes, lineage, model.card.metrics, authorship
        )


def _withdraw(registry: Registry, duplicate: Version) -> None:
    try:
        registry.delete(duplicate)
    except Denied:
        log.warning(
            "%s is an unused copy, which a user with the MANAGE permission can delete",
            duplicate.ref,
        )
