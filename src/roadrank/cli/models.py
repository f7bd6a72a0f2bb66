"""The commands of the registry: promote, rollback, models and ui."""

import logging
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import roadrank
from roadrank.cli import options, showing
from roadrank.cli.output import print_fields, print_json, print_table
from roadrank.errors import UserError
from roadrank.registry import location, refs
from roadrank.registry.location import CHAMPION, DEFAULT_NAME
from roadrank.text.escaping import printable

if TYPE_CHECKING:
    from roadrank.gate.verdict import Verdict

log = logging.getLogger(__name__)

app = typer.Typer(help="List, show, register and export models.")
app.command()(showing.show)

# By judgement: a paragraph. Stored as JSON, it then fits the 5,000 characters of an MLflow tag in
# almost any script.
_MAX_REASON_LENGTH = 500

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
            metavar="DATA...",
            help="Results to evaluate on. By default, the data set that it was trained with.",
        ),
    ] = None,
    model_name: options.ModelName = DEFAULT_NAME,
    gate: Annotated[
        str,
        typer.Option(
            metavar="FILE",
            show_default=False,
            help="A YAML file of thresholds to change, such as `significance: 0.01`.",
        ),
    ] = "default",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Evaluate the version, but do not promote it.")
    ] = False,
    force: Annotated[
        str | None, typer.Option(metavar="REASON", help="Promote even if refused, and record why.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Make a version the champion if it passes the gate.

    The gate compares it with the model that is served now, on roads that neither learned from.
    It must order tests significantly better. The exit code is 1 if it is refused.
    """
    from roadrank.gate import promotion
    from roadrank.gate.thresholds import read_thresholds

    if more_data and not data:
        raise UserError(
            f"promote takes one version; results such as {more_data[0]} go after --data"
        )
    _check_reason("--force", force)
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


def rollback(
    reason: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Why. It is recorded on both versions.")
    ] = None,
    model_name: options.ModelName = DEFAULT_NAME,
    as_json: options.Json = False,
) -> None:
    """Return to the previous champion.

    If there is none, the shipped model is served again.
    """
    from roadrank.registry import ledger
    from roadrank.registry.versions import Registry

    _check_reason("--reason", reason)
    if reason and len(reason) > _MAX_REASON_LENGTH:  # MLflow would refuse it after the rollback
        raise UserError(f"--reason takes up to {_MAX_REASON_LENGTH} characters")
    change = ledger.roll_back(Registry(model_name), reason)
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
    if not versions:
        log.info(
            "The model %r has no version yet; `roadrank run%s` trains one",
            model_name,
            location.name_flag(model_name),
        )
    elif not any(CHAMPION in version["aliases"] for version in versions):
        log.info("The model %r has no champion, so the shipped model is served", model_name)
    if other_names:
        log.info("Other names for --model-name: %s", ", ".join(other_names))


@app.command()
def register(
    model: Annotated[
        str,
        typer.Argument(help=f"The model: {refs.FORMS}. With --tool, its ONNX file or folder."),
    ],
    tool: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|FILE",
            help="Read another tool's ONNX file: itep4sdc, rte4sdc, eaglesemble, or a YAML file.",
        ),
    ] = None,
    to: Annotated[
        str | None, typer.Option(metavar="URI", help="Register it in this other MLflow registry.")
    ] = None,
    model_name: options.ModelName = DEFAULT_NAME,
    as_json: options.Json = False,
) -> None:
    """Make an existing model the challenger.

    A file that is registered already keeps its version.
    """
    from roadrank.registry.registering import ExistingModel, read_existing, register_existing

    if tool is None:
        existing = read_existing(model, model_name)
    else:
        from roadrank.training.importing.conversion import import_model
        from roadrank.training.importing.tool import read_tool

        existing = ExistingModel(import_model(read_tool(tool), Path(model).expanduser()))
    with location.using(to):
        version, is_new = register_existing(existing, model_name)
        registry_uri = location.without_passwords(location.uri())

    fields = {"challenger": version.ref, "sha256": version.digest, "registry": registry_uri}
    if as_json:
        print_json(fields | {"new": is_new})
    else:
        print_fields(fields)
    if not is_new:
        log.info("This file was registered already, so it keeps its version")
    if existing.model.training_roads_unknown:
        log.warning("Its training roads are unknown, so evaluate it on results of your own")
    if is_new:
        where = f", with MLFLOW_TRACKING_URI={registry_uri}" if to else ""
        log.info("Next: `roadrank promote %s --data RESULTS`%s", version.ref, where)


@app.command()
def export(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    model: options.Ref = None,
    model_name: options.ModelName = DEFAULT_NAME,
    name: Annotated[
        str, typer.Option(help="The name that the tool gives to the competition.")
    ] = "roadrank",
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
    """Start MLflow's UI on this registry.

    It prints the address to open in a browser, and runs until you press Ctrl-C.
    """
    if location.uri().startswith("http"):  # a server has its own UI
        print(location.without_passwords(location.uri()))
        return
    if not find_spec("flask"):
        raise UserError("MLflow's UI needs Flask: install roadrank with its `train` extra")
    from roadrank.registry.connection import connect, runs_page
    from roadrank.registry.ui import choose_port, run_server

    port = port or choose_port(host)
    page = runs_page(connect(create=True))
    print(f"http://{host}:{port}/{page}", flush=True)
    run_server(host, port)


def _check_reason(option: str, reason: str | None) -> None:
    """A reason that starts with a dash is the next option, taken for a reason that was left out."""
    if reason is None:
        return
    if not reason.strip() or reason.startswith("-"):
        raise UserError(f"{option} needs a reason, which is recorded on the version")


def _print_lines(lines: list[str]) -> None:
    for line in lines:
        print(printable(line))
