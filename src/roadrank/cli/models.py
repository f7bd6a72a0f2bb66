import logging
import os
import socket
import subprocess
import sys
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
    from roadrank.registry.ledger import State
    from roadrank.registry.versions import Version

log = logging.getLogger(__name__)

app = typer.Typer(help="List, show and export registered models.")

Which = Annotated[
    str,
    typer.Argument(metavar="VERSION", help="A number, an alias such as challenger, or models:/..."),
]


def promote(
    version: Which,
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
    results = roadrank.read(*data, *(more_data or ())).results() if data else None
    verdict = promotion.promote(
        registry, challenger, read_thresholds(gate), results, dry_run, force
    )
    if as_json:
        print_json(verdict.to_json())
    else:
        print_verdict(verdict)
    if not verdict.passed and verdict.outcome != "forced":
        raise typer.Exit(1)


def print_verdict(verdict: "Verdict") -> None:
    outcome = (
        verdict.outcome
        if verdict.outcome != "judged"
        else "would pass"
        if verdict.passed
        else "would be refused"
    )
    print(f"{verdict.challenger}: {outcome}")
    if verdict.basis:
        print(
            printable(
                f"Judged on {verdict.basis}. Earlier verdicts on these roads: {verdict.judged_before}."
            )
        )
    print_table(
        ["check", "", ""],
        ([c.name, "ok" if c.passed else "FAILED", c.detail] for c in verdict.checks),
        (0, 1, 2),
    )


def rollback(model_name: options.ModelName = DEFAULT_NAME, as_json: options.Json = False) -> None:
    """Return to the previous champion.

    If there is none, the shipped model is served again.
    """
    from roadrank.registry import ledger
    from roadrank.registry.versions import Registry

    change = ledger.roll_back(Registry(model_name))
    before, after = (
        f"models:/{model_name}/{n}" if n else "shipped" for n in (change.before, change.after)
    )
    (print_json if as_json else print_fields)({"champion": after, "in_place_of": before})


@app.command("list")
def list_(model_name: options.ModelName = DEFAULT_NAME, as_json: options.Json = False) -> None:
    """List the versions, with their aliases and metrics."""
    versions, others = [], []
    if location.exists():
        from roadrank.registry import ledger
        from roadrank.registry.versions import Registry

        registry = Registry(model_name, read_only=True)
        state, aliases, others = (
            ledger.current(registry),
            registry.aliases(),
            registry.other_names(),
        )
        versions = [_fields(version, aliases, state) for version in registry.versions()]
    if as_json:
        print_json(versions)
    elif versions:
        about = ["version", "aliases", "experiment", "network", "seed", "data", "results"]
        header = [*about, "validation AUC", "CV AUC", "test AUC", "created (UTC)"]
        print_table(header, map(_row, versions), left=(1, 2, 3, 5, 6, 10))
    if not any(CHAMPION in version["aliases"] for version in versions):
        log.info("%s has no champion, so the shipped model is served", model_name)
    if others:
        log.info("Other names for --model-name: %s", ", ".join(others))


@app.command()
def show(
    version: Annotated[str, typer.Argument(help=f"The model: {refs.FORMS}.")],
    model_name: options.ModelName = DEFAULT_NAME,
    as_json: options.Json = False,
) -> None:
    """Show a model's metrics, lineage and the decisions on it."""
    fields: dict[str, Any] = {}
    decisions, model = [], roadrank.load(version, model_name).model
    if isinstance(refs.parse(version, model_name), refs.Registered):
        from roadrank.registry import ledger

        registry, found = refs.version_of(model.label, read_only=True)
        fields = _fields(found, registry.aliases(), ledger.current(registry))
        decisions = [
            {key: value for key, value in d.items() if key != "sample_roads"}
            for d in found.decisions
        ]
    card = model.card
    pre_training = roadrank.load(refs.PRETRAINED).model.seen.contains(card.seen_signatures)
    fields = {
        "model": model.label,
        **fields,
        "metrics": card.metrics,
        "results_seen": int((~pre_training).sum()),
    }
    fields |= {"set_ups": [f"({driver.set_up})" for driver in card.heads]} | card.lineage
    if as_json:
        print_json(fields | {"decisions": decisions})
        return
    config = fields.pop("config")
    print_fields(fields | config)
    for decision in decisions:
        about = [
            decision["time"],
            decision["outcome"],
            decision.get("reason"),
            decision.get("basis"),
        ]
        print("\n" + printable("; ".join(filter(None, about))))
        for check in decision.get("checks", ()):
            print(
                printable(
                    f"  {check['name']}: {'ok' if check['passed'] else 'FAILED'}, {check['detail']}"
                )
            )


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
    if location.uri().startswith("http"):
        print(location.without_passwords(location.uri()))
        return
    if not find_spec("flask"):
        raise UserError("MLflow's UI needs roadrank's `train` extra")
    from roadrank.registry.connection import connect, runs_page

    port = port or _free_port(host)
    print(f"http://{host}:{port}/{runs_page(connect(create=True))}", flush=True)
    arguments = [
        "server",
        "--host",
        host,
        "--port",
        str(port),
        "--workers",
        "1",
        "--no-serve-artifacts",
    ]
    settings = {
        "MLFLOW_BACKEND_STORE_URI": location.uri(),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    command = [sys.executable, "-m", "mlflow", *arguments]
    if sys.platform == "win32":  # where exec would start the server in the background and return
        raise typer.Exit(subprocess.call(command, env=os.environ | settings))
    os.execve(sys.executable, command, os.environ | settings)


def _free_port(host: str) -> int:
    """macOS listens on 5000 itself."""
    with socket.socket() as probe:
        if probe.connect_ex((host, 5000)):
            return 5000
    with socket.create_server((host, 0)) as listener:
        return int(listener.getsockname()[1])


def _fields(version: "Version", aliases: dict[str, int], state: "State") -> dict[str, Any]:
    return {
        "version": version.number,
        "aliases": sorted(alias for alias, number in aliases.items() if number == version.number),
        "standing": state.standing if state.champion == version.number else None,
        "created": f"{version.created:%Y-%m-%d %H:%M}",
        "run": version.run_id,
        "metrics": version.metrics,
    } | {
        key: version.tags.get(key)
        for key in ("experiment", "network", "seed", "origin", "data", "commit")
    }


def _row(version: dict[str, Any]) -> list[str]:
    aliases = [
        f"{alias} ({version['standing']})" if alias == CHAMPION else alias
        for alias in version["aliases"]
    ]
    aucs = [
        version["metrics"].get(f"{kind}_auc") for kind in ("validation", "cross_validated", "test")
    ]
    facts = version | {"data": (version["data"] or "")[:8]}
    about = [str(version["version"]), ", ".join(aliases)]
    about += [facts[key] or "" for key in ("experiment", "network", "seed", "data", "origin")]
    return [*about, *("" if auc is None else f"{auc:.3f}" for auc in aucs), version["created"]]
