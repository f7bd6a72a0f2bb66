"""The command `serve`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import roadrank
from roadrank.cli import options
from roadrank.errors import UserError
from roadrank.registry import refs
from roadrank.registry.location import DEFAULT_NAME


def serve(
    port: Annotated[
        int, typer.Option("-p", "--port", min=0, max=65535, help="The port; 0 takes a free one.")
    ] = 4545,
    host: Annotated[
        str, typer.Option(help="The address to listen on; 0.0.0.0 accepts other machines.")
    ] = "127.0.0.1",
    model: options.ServedRef = None,
    model_name: options.ModelName = DEFAULT_NAME,
    shadow: Annotated[
        str | None,
        typer.Option(
            metavar="REF",
            help="Also score each call with this model, such as challenger, and compare the two "
            "in the metrics. It never changes an answer.",
        ),
    ] = None,
    history: options.History = None,
    set_up_name: options.SetUpName = None,
    risk_factor: options.RiskFactor = None,
    max_speed: options.MaxSpeed = None,
    oob_tolerance: options.OobTolerance = None,
    params: options.Params = None,
    software: options.CurrentSoftware = "",
    branch: options.Branch = "",
    where: options.Where = None,
    objective: options.ObjectiveOption = options.Objective.balanced,
    name: Annotated[
        str,
        typer.Option(
            envvar="ROADRANK_TOOL_NAME", help="The tool's name, which the call Name returns."
        ),
    ] = "roadrank",
    metrics_port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Serve Prometheus metrics on this port.")
    ] = None,
    tls_certificate: Annotated[
        Path | None,
        typer.Option(
            metavar="PEM", exists=True, dir_okay=False, help="Serve over TLS with this certificate."
        ),
    ] = None,
    tls_key: Annotated[
        Path | None,
        typer.Option(
            metavar="PEM", exists=True, dir_okay=False, help="The certificate's unencrypted key."
        ),
    ] = None,
) -> None:
    """Serve the competition's gRPC interface.

    It prints its address once it is ready, and switches to each new champion without a restart.
    """
    from roadrank.server import app
    from roadrank.server.follower import Follower

    set_up = options.set_up(set_up_name, risk_factor, max_speed, oob_tolerance, params)
    if (software or branch or where) and not history:
        raise UserError(
            "--software, --branch and --where choose among earlier results, so give --history"
        )
    if shadow is not None:
        refs.parse(shadow, model_name)  # a mistyped file is a mistake, but an alias may come later
    results = None
    if history:
        results = roadrank.read(*history, trajectories=False).where(options.wanted_values(where))
    follower_of = partial(
        Follower,
        model_name=model_name,
        objective=objective,
        history=results,
        set_up=set_up,
        software=software,
        branch=branch,
    )
    follower = follower_of(model)
    settings = app.Settings(host, port, name, metrics_port, tls_certificate, tls_key)
    if metrics_port is not None:
        from roadrank.monitoring.drift import history_figures

        settings = replace(settings, history_figures=history_figures)
    if shadow is not None:
        from roadrank.evaluation.metrics import auc
        from roadrank.server.shadow.worker import ShadowSettings

        settings = replace(settings, shadow=ShadowSettings(partial(follower_of, shadow), auc))
    app.serve(follower, settings, ready=lambda address: print(address, flush=True))
