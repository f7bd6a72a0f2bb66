from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import roadrank
from roadrank.cli import options
from roadrank.registry.location import DEFAULT_NAME

Pem = Annotated[Path | None, typer.Option(metavar="PEM", help="With its partner, serve over TLS.")]


def serve(
    port: Annotated[int, typer.Option("-p", "--port", min=0, max=65535, help="0 takes a free one.")] = 4545,
    host: Annotated[str, typer.Option(help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    model: options.ServedRef = None,
    model_name: options.ModelName = DEFAULT_NAME,
    history: options.History = None,
    where: options.Where = None,
    objective: options.ObjectiveOption = options.Objective.balanced,
    name: Annotated[str, typer.Option(envvar="ROADRANK_TOOL_NAME", help="The reply to Name.")] = "roadrank",
    metrics_port: Annotated[int | None, typer.Option(min=0, max=65535, help="Serve Prometheus metrics here.")] = None,
    tls_certificate: Pem = None,
    tls_key: Pem = None,
) -> None:
    """Serve the competition's gRPC interface, following the champion. Prints the address once it is ready."""
    from roadrank.server import app
    from roadrank.server.follower import Follower

    results = roadrank.read(*history).where(options.wanted_values(where)) if history else None
    follower = Follower(model, model_name, objective, results)
    settings = app.Settings(host, port, name, metrics_port, tls_certificate, tls_key)
    if metrics_port is not None:
        from roadrank.execution.drift import history_figures

        settings = replace(settings, history_figures=history_figures)
    app.serve(follower, settings, lambda address: print(address, flush=True))
