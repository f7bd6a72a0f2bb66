"""The commands of the registry: promote, rollback, models and ui."""

import logging
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import roadrank
from roadrank.cli import options
from roadrank.cli.output import print_fields, print_json, print_table
from roadrank.errors import UserError
from roadrank.registry import location, refs
from roadrank.registry.location import CHAMPION, DEFAULT_NAME
from roadrank.text.escaping import printable

if TYPE_CHECKING:
    from roadrank.gate.verdict import Verdict
    from roadrank.ranking.model import Model

log = logging.getLogger(__name__)

app = typer.Typer(help="List, show and export registered models.")

VersionArgument = Annotated[
    str,
    typer.Argument(metavar="VERSION", help="A number, an alias such as challenger, or models:/..."),
]


def promote(
    version: VersionArgument,
    # Typer gives an option one value, so the rest of `--data a b c` arrives as arguments.
    more_data: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
    data: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DATA...", help="Results to evaluate on. By default, the version's own."
        ),
    ] = None,
    model_name: options.ModelName = DEFAULT_NAME,
    gate: Annotated[
        str, typer.Option(metavar="FILE", help="YAML that replaces some of the thresholds.")
    ] = "default",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Evaluate the version, but do not promote it.")
    ] = False,
    force: Annotated[
        str | None, typer.Option(metavar="REASON", help="Promote even if refused.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Make a version the champion if it passes the gate.

    The exit code is 1 if it is refused.
    """
    from roadrank.gate import promotion
    from roadrank.gate.thresholds import read_thresholds

    if more_data and not data:
        raise UserError(
            f"promote takes one version; results such as {more_data[0]} go after --data"
        )
    if force is not None and (not force.strip() or force.startswith("-")):
        raise UserError("--force needs a reason, which is recorded on the version")
    registry, challenger = refs.version_of(version, model_name)
    thresholds = read_thresholds(gate)
    results = None
    if data:
        sources = data + (more_data or [])
        results = roadrank.read(*sources).results()

    verdict = promotion.promote(registry, challenger, thresholds, results, dry_run, force)
    if as_json:
        print_json(verdict.to_json())
    else:
        print_verdict(verdict)
    if not verdict.passed and verdict.outcome != "forced":
        raise typer.Exit(1)


def print_verdict(verdict: "Verdict") -> None:
    from roadrank.reports.verdict import checks_table, summary_lines

    _print_lines(summary_lines(verdict))
    table = checks_table(verdict)
    print_table(table.header, table.rows, table.left)


def rollback(model_name: options.ModelName = DEFAULT_NAME, as_json: options.Json = False) -> None:
    """Return to the previous champion.

    If there is none, the shipped model is served again.
    """
    from roadrank.registry import ledger
    from roadrank.registry.versions import Registry

    change = ledger.roll_back(Registry(model_name))
    fields = {
        "champion": refs.version_label(model_name, change.after),
        "in_place_of": refs.version_label(model_name, change.before),
    }
    if as_json:
        print_json(fields)
    else:
        print_fields(fields)


@app.command("list")
def list_(model_name: options.ModelName = DEFAULT_NAME, as_json: options.Json = False) -> None:
    """List the versions, with their aliases and metrics."""
    versions: list[dict[str, Any]] = []
    other_names: list[str] = []
    if location.exists():
        from roadrank.registry import ledger
        from roadrank.registry.versions import Registry
        from roadrank.reports.versions import version_json, versions_table

        registry = Registry(model_name, read_only=True)
        state = ledger.current(registry)
        aliases = registry.aliases()
        versions = [version_json(version, aliases, state) for version in registry.versions()]
        other_names = registry.other_names()

    if as_json:
        print_json(versions)
    elif versions:
        table = versions_table(versions)
        print_table(table.header, table.rows, table.left)
    if not any(CHAMPION in version["aliases"] for version in versions):
        log.info("%s has no champion, so the shipped model is served", model_name)
    if other_names:
        log.info("Other names for --model-name: %s", ", ".join(other_names))


@app.command()
def show(
    version: Annotated[str, typer.Argument(help=f"The model: {refs.FORMS}.")],
    model_name: options.ModelName = DEFAULT_NAME,
    as_json: options.Json = False,
) -> None:
    """Show a model's metrics, lineage and the decisions on it."""
    from roadrank.reports.verdict import decision_lines

    model = roadrank.load(version, model_name).model
    fields: dict[str, Any] = {"model": model.label}
    if isinstance(refs.parse(version, model_name), refs.Registered):
        fields |= _registry_fields(model.label)
    decisions = fields.pop("decisions", [])
    fields |= _card_fields(model)

    if as_json:
        print_json(fields | {"decisions": decisions})
        return
    config = fields.pop("config")
    settings = {"architecture" if key == "model" else key: value for key, value in config.items()}
    print_fields(fields | settings)
    for decision in decisions:
        print()
        _print_lines(decision_lines(decision))


@app.command()
def export(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    model: options.Ref = None,
    model_name: options.ModelName = DEFAULT_NAME,
    name: Annotated[str, typer.Option(help="The tool's name.")] = "roadrank",
) -> None:
    """Write a Docker build folder for the competition."""
    from roadrank.server.submission import write_submission

    loaded = roadrank.load(model, model_name).model
    write_submission(loaded, name, folder)
    log.info("Exported %s", loaded.title)
    print(folder)


def ui(
    port: Annotated[
        int | None,
        typer.Option(
            "-p", "--port", min=1, max=65535, help="The port. By default 5000, if it is free."
        ),
    ] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
) -> None:
    """Open MLflow's UI on this registry."""
    if location.uri().startswith("http"):  # a server has its own UI
        print(location.without_passwords(location.uri()))
        return
    if not find_spec("flask"):
        raise UserError("MLflow's UI needs roadrank's `train` extra")
    from roadrank.registry.connection import connect, runs_page
    from roadrank.registry.ui import choose_port, run_server

    port = port or choose_port(host)
    page = runs_page(connect(create=True))
    print(f"http://{host}:{port}/{page}", flush=True)
    run_server(host, port)


def _registry_fields(ref: str) -> dict[str, Any]:
    """What the registry says of a version, with the decisions on it."""
    from roadrank.gate.verdict import without_sample
    from roadrank.registry import ledger
    from roadrank.reports.versions import version_json

    registry, version = refs.version_of(ref, read_only=True)
    state = ledger.current(registry)
    fields = version_json(version, registry.aliases(), state)
    fields["decisions"] = [without_sample(decision) for decision in version.decisions]
    return fields


def _card_fields(model: "Model") -> dict[str, Any]:
    """What a model's file says of itself. The roads of pre-training do not count as results."""
    card = model.card
    pretrained = roadrank.load(refs.PRETRAINED).model
    from_pretraining = pretrained.seen.contains(card.seen_signatures)
    fields = {
        "metrics": card.metrics,
        "results_seen": int((~from_pretraining).sum()),
        "set_ups": [f"({head.set_up})" for head in card.heads],
    }
    return fields | card.lineage


def _print_lines(lines: list[str]) -> None:
    for line in lines:
        print(printable(line))
