"""The server's life: listen, report health, follow the champion, drain."""

import asyncio
import contextlib
import ctypes
import logging
import signal
import socket
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import grpc
from google.protobuf import descriptor_pool
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2

from roadrank.errors import UserError
from roadrank.protocol import messages
from roadrank.server.follower import Follower
from roadrank.server.limits import Limits
from roadrank.server.service import HistoryFigures, Service

log = logging.getLogger(__name__)

DRAIN_S = 8.0  # Docker kills 10 s after its SIGTERM
_SWEEP_S = 2.0


@dataclass(frozen=True)
class Settings:
    host: str = "127.0.0.1"
    port: int = 4545
    name: str = "roadrank"
    metrics_port: int | None = None
    tls_certificate: Path | None = None
    tls_key: Path | None = None
    history_figures: HistoryFigures | None = None  # for the metrics
    limits: Limits = field(default_factory=Limits)


def serve(follower: Follower, settings: Settings, ready: Callable[[str], None]) -> None:
    """Serves until SIGTERM or Ctrl-C. `ready` gets the address once calls are taken."""

    async def until_signalled() -> None:
        stop, loop = asyncio.Event(), asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
        await run(follower, settings, ready, stop)

    if sys.platform == "win32":
        asyncio.run(until_signalled())
    else:
        import uvloop

        uvloop.run(until_signalled())


async def run(
    follower: Follower, settings: Settings, ready: Callable[[str], None], stop: asyncio.Event
) -> None:
    service, checker = (
        Service(follower.ranker, settings.name, settings.limits),
        health.aio.HealthServicer(),
    )
    options = [
        ("grpc.so_reuseport", 0),
        ("grpc.max_receive_message_length", settings.limits.message_bytes),
    ]
    server = grpc.aio.server(handlers=[service.handler()], options=options)
    health_pb2_grpc.add_HealthServicer_to_server(checker, server)
    _add_reflection(server)
    address = _listen(server, settings)
    if settings.metrics_port is not None:
        from roadrank.server.monitoring import publish

        service.history_figures = settings.history_figures
        log.info(
            "Metrics at http://%s/metrics",
            publish(service, follower, settings.host, settings.metrics_port),
        )
    await checker.set(messages.SERVICE, health_pb2.HealthCheckResponse.SERVING)
    await server.start()
    log.info("Serving %s on %s", follower.ranker.title, address)
    ready(address)

    stopped = threading.Event()
    following = (lambda ranker: setattr(service, "ranker", ranker), stopped)
    threading.Thread(target=follower.follow, args=following, name="follower", daemon=True).start()
    while not stop.is_set():
        service.histories.forget_closed()
        if not service.open_streams:
            _return_free_memory()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), _SWEEP_S)
    stopped.set()
    log.info("Stopping; calls in flight have %g s to finish", DRAIN_S)
    await checker.enter_graceful_shutdown()
    await server.stop(DRAIN_S)


def _return_free_memory() -> None:
    """glibc would keep for good what one huge request once needed."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def _add_reflection(server: grpc.aio.Server) -> None:
    pool = descriptor_pool.DescriptorPool()
    pool.Add(messages.FILE)
    for module in (health_pb2, reflection_pb2):
        pool.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
    reflection.enable_server_reflection(
        [messages.SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME], server, pool
    )


def _listen(server: grpc.aio.Server, settings: Settings) -> str:
    bare = settings.host.strip("[]")
    host = f"[{bare}]" if ":" in bare else bare
    address = f"{host}:{settings.port}"
    if (settings.tls_certificate is None) != (settings.tls_key is None):
        raise UserError("TLS needs both --tls-certificate and --tls-key")
    try:
        # gRPC reports every failure alike, and only in its own log, so a plain socket finds the cause first.
        socket.create_server(
            (bare, settings.port), family=socket.AF_INET6 if ":" in bare else socket.AF_INET
        ).close()
        if settings.tls_certificate is None or settings.tls_key is None:
            return f"{host}:{server.add_insecure_port(address)}"
        import ssl

        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(
            settings.tls_certificate, settings.tls_key, ""
        )
        pair = (settings.tls_key.read_bytes(), settings.tls_certificate.read_bytes())
        return f"{host}:{server.add_secure_port(address, grpc.ssl_server_credentials([pair]))}"
    except (OSError, RuntimeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        with_tls = (
            f" with {settings.tls_certificate} and {settings.tls_key}" if settings.tls_key else ""
        )
        raise UserError(f"cannot listen on {address}{with_tls}: {cause}") from error
