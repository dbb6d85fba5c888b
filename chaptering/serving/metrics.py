"""Prometheus metrics, for one ingress."""

import secrets
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric

_BUCKETS_SECONDS = (0.01, 0.05, 0.25, 1, 2.5, 5, 15, 60, 300, 1800)


class Metrics:
    def __init__(self) -> None:
        self.ingress_id = secrets.token_hex(8)
        self._registry = CollectorRegistry()
        common_options: dict = {"namespace": "chaptering", "registry": self._registry}
        self.requests = Histogram(
            "request_seconds",
            "Response latency.",
            ["method", "route", "status"],
            buckets=_BUCKETS_SECONDS,
            **common_options,
        )
        self.stages = Histogram(
            "stage_seconds", "Time in a stage.", ["stage"], buckets=_BUCKETS_SECONDS, **common_options
        )
        self.finished = Counter("jobs_finished", "Jobs that ended.", ["status"], **common_options)
        self.llm_tokens = Counter("llm_tokens", "Tokens that an LLM processed.", ["kind"], **common_options)
        self.retries = Counter("retries", "Task retries after a crash or transient error.", **common_options)
        self.unfinished = Gauge("jobs_unfinished", "Queued and running jobs in the store.", **common_options)
        self.running = Gauge("jobs_running", "Jobs that this ingress works on.", **common_options)
        self.webhook_attempts = Counter(
            "webhook_attempts", "Webhook attempts.", ["outcome"], **common_options
        )
        self.pending_webhooks = Gauge(
            "webhooks_pending", "Undelivered events in the store.", **common_options
        )

    def collect(self) -> Iterator[Metric]:
        """Yield the metrics with an `ingress` label, because a scrape may reach any ingress."""
        for metric in self._registry.collect():
            metric.samples = [
                sample._replace(labels=sample.labels | {"ingress": self.ingress_id})
                for sample in metric.samples
            ]
            yield metric
