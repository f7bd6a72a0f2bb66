"""Running the server: it listens, reports its health, follows the champion, and stops cleanly."""

import asyncio
import contextlib
import logging
import signal
import socket
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import grpc
from google.protobuf import descriptor_pool
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2

from roadrank.errors import UserError
from roadrank.protocol import messages
from roadrank.ranking.ranker import Ranker
from roadrank.server.follower import Follower
from roadrank.server.limits import Limits
from roadrank.server.service import HistoryFigures, Service
from roadrank.server.shadow.worker import ShadowSettings
from roadrank.system import memory

log = logging.getLogger(__name__)

# How long open calls get to finish. Docker kills a container 10 s after its SIGTERM.
_GRACE_S = 8.0
# Set by judgement. It only decides how soon the memory of closed connections is freed.
_CLEAN_UP_EVERY_S = 2.0


@dataclass(frozen=True)
class Settings:
    host: str = "127.0.0.1"
    port: int = 4545
    name: str = "roadrank"
    metrics_port: int | None = None
    tls_certificate: Path | None = None
    tls_key: Path | None = None
    history_figures: HistoryFigures | None = None  # for the metrics
    shadow: ShadowSettings | None = None
    limits: Limits = field(default_factory=Limits)


def serve(follower: Follower, settings: Settings, ready: Callable[[str], None]) -> None:
    """Serves until SIGTERM or Ctrl-C. `ready` gets the address once calls are taken."""

    async def run_until_signalled() -> None:
        stop = asyncio.Event()
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
        await run(follower, settings, ready, stop)

    memory.reuse_freed()
    if sys.platform == "win32":  # uvloop does not run there
        asyncio.run(run_until_signalled())
    else:
        import uvloop

        uvloop.run(run_until_signalled())


async def run(
    follower: Follower, settings: Settings, ready: Callable[[str], None], stop: asyncio.Event
) -> None:
    """Serves on the running event loop until `stop` is set."""
    service = Service(follower.ranker, settings.name, settings.limits)
    options = [
        ("grpc.so_reuseport", 0),  # or a second server would share the port without an error
        ("grpc.max_receive_message_length", settings.limits.message_bytes),
    ]
    server = grpc.aio.server(handlers=[service.handler()], options=options)
    health_service = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(health_service, server)
    _add_reflection(server)
    address = _listen(server, settings)
    shadow = None
    if settings.shadow is not None:
        from roadrank.server.shadow.supervisor import Supervisor

        shadow = Supervisor(settings.shadow, settings.limits)
        service.shadow_backlog = shadow.backlog
    if settings.metrics_port is not None:
        from roadrank.server import metrics

        service.history_figures = settings.history_figures
        metrics_address = metrics.publish(
            service, follower, shadow, settings.host, settings.metrics_port
        )
        log.info("Metrics at http://%s/metrics", metrics_address)

    await health_service.set(messages.SERVICE, health_pb2.HealthCheckResponse.SERVING)
    await server.start()
    log.info("Serving %s on %s", follower.ranker.title, address)
    ready(address)

    def switch_to(ranker: Ranker) -> None:
        service.ranker = ranker

    stop_following = follower.start(switch_to)
    shadowing = asyncio.create_task(shadow.run()) if shadow else None
    await _clean_up_until(stop, service)
    if shadowing:
        shadowing.cancel()
    stop_following.set()
    log.info("Stopping; calls in flight have %g s to finish", _GRACE_S)
    await health_service.enter_graceful_shutdown()
    await server.stop(_GRACE_S)


async def _clean_up_until(stop: asyncio.Event, service: Service) -> None:
    while not stop.is_set():
        service.histories.forget_closed()
        if service.guard.open_streams == 0:
            memory.return_freed()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), _CLEAN_UP_EVERY_S)


def _add_reflection(server: grpc.aio.Server) -> None:
    pool = descriptor_pool.DescriptorPool()
    pool.Add(messages.FILE)
    for module in (health_pb2, reflection_pb2):
        pool.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
    services = [messages.SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME]
    reflection.enable_server_reflection(services, server, pool)


def _listen(server: grpc.aio.Server, settings: Settings) -> str:
    """Binds the port, and returns the address with the port that was really taken.

    gRPC gives the cause of a failure only in its own log. So the port, and any certificate, are
    first tried with the standard library, whose errors name the cause.
    """
    certificate = settings.tls_certificate
    key = settings.tls_key
    if (certificate is None) != (key is None):
        raise UserError("TLS needs both --tls-certificate and --tls-key")
    bare_host = settings.host.strip("[]")
    is_ipv6 = ":" in bare_host
    host = f"[{bare_host}]" if is_ipv6 else bare_host
    address = f"{host}:{settings.port}"
    try:
        family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
        socket.create_server((bare_host, settings.port), family=family).close()
        if certificate and key:
            port = server.add_secure_port(address, _tls_credentials(certificate, key))
        else:
            port = server.add_insecure_port(address)
    except (OSError, RuntimeError) as error:
        message = str(getattr(error, "strerror", None) or error)
        cause, _, _ = message.partition(" (while")  # what follows only repeats the address
        raise UserError(
            f"cannot listen on {address}: {cause}; choose another --port or --host"
        ) from error
    return f"{host}:{port}"


def _tls_credentials(certificate: Path, key: Path) -> grpc.ServerCredentials:
    import ssl

    # With an empty password, an encrypted key is an error and not a prompt.
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise UserError(
            f"cannot serve TLS with {certificate} and {key}: {error.strerror}; "
            "give a PEM certificate and its own unencrypted key"
        ) from error
    return grpc.ssl_server_credentials([(key.read_bytes(), certificate.read_bytes())])
