"""The shadow's Prometheus metrics, which docs/serving.md lists."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from roadrank.server.shadow.worker import Aucs, ShadowComparison

# Set by judgement: finest near 1, where two good models lie. Unrelated orders give 0.5.
_AGREEMENT_BUCKETS = (0.25, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.99, 1.0)


class ShadowMetrics(Collector):
    def __init__(self) -> None:
        self.label: str | None = None
        self.aucs: Aucs | None = None  # one value, so that a scrape never mixes two Initializes
        self.registry = CollectorRegistry()
        self.registry.register(self)
        self.stale = Gauge(
            "roadrank_shadow_stale",
            "1 while the shadow cannot be read, loaded or run",
            registry=self.registry,
        )
        self.errors = Counter(
            "roadrank_shadow_errors", "Calls that the shadow failed on", registry=self.registry
        )
        self.dropped = Counter(
            "roadrank_shadow_dropped",
            "Calls that the shadow did not keep up with",
            registry=self.registry,
        )
        self.backlog_bytes = Gauge(
            "roadrank_shadow_backlog_bytes",
            "Memory that the calls waiting for the shadow take",
            registry=self.registry,
        )
        self._seconds = Histogram(
            "roadrank_shadow_seconds",
            "How long the shadow took to answer",
            ["call"],
            registry=self.registry,
        )
        self._agreement = Histogram(
            "roadrank_shadow_agreement",
            "The share of a suite's pairs of tests that the shadow orders as the champion does",
            buckets=_AGREEMENT_BUCKETS,
            registry=self.registry,
        )

    def observe(self, comparison: ShadowComparison) -> None:
        if comparison.agreement is not None:
            self._agreement.observe(comparison.agreement)
        if comparison.aucs is not None:
            self.aucs = comparison.aucs
        self._seconds.labels(comparison.call_name).observe(comparison.took_s)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        label = self.label
        if label is not None:
            model = GaugeMetricFamily("roadrank_shadow_model", "The shadow model", labels=["model"])
            model.add_metric([label], 1)
            yield model
        aucs = self.aucs
        if aucs is not None:
            auc = GaugeMetricFamily(
                "roadrank_shadow_initialize_auc",
                "Each model's AUC on the results last sent to Initialize",
                labels=["role"],
            )
            auc.add_metric(["champion"], aucs.champion)
            auc.add_metric(["shadow"], aucs.shadow)
            yield auc
            yield GaugeMetricFamily(
                "roadrank_shadow_initialize_results",
                "The results that those AUCs were taken on",
                aucs.result_count,
            )
