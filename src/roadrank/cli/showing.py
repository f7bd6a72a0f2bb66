"""`models show`: what a model's file and the registry say of it."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Any

import typer

import roadrank
from roadrank.cli import options
from roadrank.cli.output import print_fields, print_json, print_table
from roadrank.registry import refs
from roadrank.registry.location import DEFAULT_NAME
from roadrank.text.escaping import printable

if TYPE_CHECKING:
    from roadrank.ranking.model import Model


def show(
    version: Annotated[str, typer.Argument(metavar="MODEL", help=f"The model: {refs.FORMS}.")],
    model_name: options.ModelName = DEFAULT_NAME,
    as_json: options.Json = False,
) -> None:
    """Show what a model learned from, how, and who promoted it."""
    model = roadrank.load(version, model_name).model
    fields: dict[str, Any] = {"model": model.label, "learned_from": None, "decisions": []}
    if isinstance(refs.parse(version, model_name), refs.Registered):
        fields |= _registry_fields(model.label)
    fields |= _file_fields(model)
    fields["learned_from"] = fields["learned_from"] or _stored_data(model)
    if as_json:
        print_json(fields)
    else:
        _print_model(fields)


def _registry_fields(ref: str) -> dict[str, Any]:
    from roadrank.gate.verdict import without_sample
    from roadrank.registry import ledger
    from roadrank.registry.runs import Run
    from roadrank.reports.versions import version_json

    registry, version = refs.version_of(ref, read_only=True)
    fields = version_json(version, registry.aliases(), ledger.current(registry))
    fields["decisions"] = [without_sample(decision) for decision in version.decisions]
    run = Run.find(registry.client, version.run_id)
    fields["learned_from"] = run.data_description() if run else None
    return fields


def _file_fields(model: "Model") -> dict[str, Any]:
    """The roads of pre-training do not count as results."""
    card = model.card
    pretrained = roadrank.load(refs.PRETRAINED).model
    from_pretraining = pretrained.seen.contains(card.seen_signatures)
    fields = {
        "sha256": model.sha256,
        "metrics": card.metrics,
        "results_seen": None if model.training_roads_unknown else int((~from_pretraining).sum()),
        "set_ups": [f"({head.set_up})" for head in card.heads],
        "changed_settings": None,
    }
    if "config" in card.lineage and find_spec("hydra"):
        from roadrank.config.defaults import changed_settings

        fields["changed_settings"] = changed_settings(card.lineage["config"])
    return fields | card.lineage


def _stored_data(model: "Model") -> dict[str, Any] | None:
    """The description of the model's data set, if that is on this machine."""
    from roadrank.registry.provenance import describe_data
    from roadrank.results import store

    path = store.stored_path(model.card.lineage.get("data", "unknown"))
    return describe_data(store.read(path)) if path.exists() else None


def _print_model(fields: dict[str, Any]) -> None:
    from roadrank.reports import lineage
    from roadrank.reports.verdict import decision_lines

    print_fields(lineage.overview(fields))
    for table in lineage.data_tables(fields["learned_from"]):
        print()
        print_table(table.header, table.rows, table.left)
    paragraphs = [lineage.settings_lines(fields), *map(decision_lines, fields["decisions"])]
    for lines in filter(None, paragraphs):
        print()
        for line in lines:
            print(printable(line))
