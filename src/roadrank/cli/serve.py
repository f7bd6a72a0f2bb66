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
    model: Annotated[str | None, typer.Option(metavar="REF", envvar="ROADRANK_MODEL", help=options.REF_HELP)] = None,
    model_name: options.ModelName = DEFAULT_NAME,
    history: options.History = None,
    objective: options.ObjectiveOption = options.Objective.balanced,
    name: Annotated[str, typer.Option(envvar="ROADRANK_TOOL_NAME", help="The reply to Name.")] = "roadrank",
    metrics_port: Annotated[int | None, typer.Option(min=0, max=65535, help="Serve Prometheus metrics here.")] = None,
    tls_certificate: Pem = None,
    tls_key: Pem = None,
) -> None:
    """Serve the competition's gRPC interface, following the champion. Prints the address once it is ready."""
    from roadrank.server import app
    from roadrank.server.follower import Follower

    follower = Follower(model, model_name, objective, roadrank.read(*history) if history else None)
    settings = app.Settings(host, port, name, metrics_port, tls_certificate, tls_key)
    app.serve(follower, settings, lambda address: print(address, flush=True))
