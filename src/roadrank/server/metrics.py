"""The server's Prometheus metrics, which docs/serving.md lists."""

from collections.abc import Iterator

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    start_http_server,
)
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from roadrank.errors import UserError
from roadrank.server.follower import Follower
from roadrank.server.service import Service
from roadrank.server.shadow.supervisor import Supervisor


class _ServerGauges(Collector):
    """Reads the server's state whenever Prometheus asks for it."""

    def __init__(self, service: Service, follower: Follower) -> None:
        self._service = service
        self._follower = follower

    def collect(self) -> Iterator[GaugeMetricFamily]:
        model = GaugeMetricFamily("roadrank_model", "The model being served", labels=["model"])
        model.add_metric([self._service.ranker.model.label], 1)
        yield model
        stale = self._follower.last_error is not None
        yield GaugeMetricFamily(
            "roadrank_model_stale", "1 while the champion cannot be read or loaded", stale
        )
        yield GaugeMetricFamily(
            "roadrank_open_streams", "Calls in flight", self._service.guard.open_streams
        )
        yield GaugeMetricFamily(
            "roadrank_histories", "Clients with a history", len(self._service.histories)
        )
        yield GaugeMetricFamily(
            "roadrank_history_bytes",
            "Memory that the histories take",
            self._service.histories.size_bytes,
        )
        for name, value in self._service.last_history_figures.items():
            yield GaugeMetricFamily(
                f"roadrank_initialize_{name}", "Of the results last sent to Initialize", value
            )


def publish(
    service: Service, follower: Follower, shadow: Supervisor | None, host: str, port: int
) -> str:
    """Starts the HTTP endpoint, and returns its address."""
    registry = CollectorRegistry()
    registry.register(_ServerGauges(service, follower))
    ProcessCollector(registry=registry)
    if shadow is not None:
        registry.register(shadow.metrics.registry)
    calls = Counter(
        "roadrank_calls", "Streaming calls that have ended", ["call", "status"], registry=registry
    )
    seconds = Histogram(
        "roadrank_call_seconds", "How long streaming calls took", ["call"], registry=registry
    )

    def observe(call: str, status: str, took_s: float) -> None:
        calls.labels(call, status).inc()
        seconds.labels(call).observe(took_s)

    service.guard.on_call_ended = observe
    try:
        server, _ = start_http_server(port, host.strip("[]"), registry)
    except OSError as error:
        raise UserError(
            f"cannot listen for metrics on {host}:{port}: {error.strerror}; "
            "choose another --metrics-port"
        ) from error
    return f"{host}:{server.server_port}"
