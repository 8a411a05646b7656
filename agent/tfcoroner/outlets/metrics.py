"""The Prometheus metrics. Names and labels are public and never change."""

import re
import threading
from collections import Counter as Tally
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Concatenate, NamedTuple, ParamSpec, TypeVar

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.metrics_core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from tfcoroner import __version__
from tfcoroner.diagnosis.causes import incident_causes
from tfcoroner.model.incident import Incident
from tfcoroner.model.sources import SOURCES
from tfcoroner.model.stacks import WAIT_KINDS

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
MAX_PROVIDERS = 50
ROLES = ("core", "provider")
OUTCOMES = ("ok", "failed", "interrupted", "crashed", "unknown")
TARGETS = ("upload", "webhook")
_PEAK_BUCKETS = [2**power for power in range(26, 37)]
_PROVIDER_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}")
_Arguments = ParamSpec("_Arguments")
_Labels = TypeVar("_Labels", bound=tuple[str, ...])


class LiveStats(NamedTuple):
    processes: Mapping[str, int]
    """By role."""
    resident_bytes: Mapping[tuple[str, str | None], int]
    """By role and provider."""
    limit_usage_ratio: float
    stalled: Mapping[str, int] = {}
    """By the kind of each run's first wait."""


class QueueSize(NamedTuple):
    length: int
    oldest_age_seconds: float


def _outdates_the_text(
    change: Callable[Concatenate["Metrics", _Arguments], None],
) -> Callable[Concatenate["Metrics", _Arguments], None]:
    def changing(metrics: "Metrics", /, *args: _Arguments.args, **options: _Arguments.kwargs) -> None:
        change(metrics, *args, **options)
        metrics.edition = object()

    return changing


class Metrics:
    """Thread-safe. `live` is called on the server's thread at each scrape, and must not block."""

    def __init__(self, live: Callable[[], LiveStats]) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._live = live
        self._backlogs: dict[str, Callable[[], QueueSize]] = {}
        # Apart, so that a job's thousand false providers cannot take the names of those that crash.
        self._crashed_providers = _ProviderLabels()
        self._running_providers = _ProviderLabels()
        self._registry = CollectorRegistry()

        self._incidents = self._counter("incidents", "Final incidents.", "cause", "role")
        for cause in incident_causes():
            for role in (*ROLES, "unknown"):
                self._incidents.labels(cause, role)
        self._provider_incidents = self._counter(
            "provider_incidents", "Final incidents whose victim was a provider.", "cause", "provider"
        )
        self._last_incident = self._gauge(
            "last_incident_timestamp_seconds", "When the last counted incident happened, or 0."
        )
        self._runs = self._counter("runs", "Runs that ended.", "outcome", values=OUTCOMES)
        self._starts = self._counter(
            "process_starts", "Watched processes that started.", "role", values=ROLES
        )
        self._peak = Histogram(
            "tfcoroner_run_peak_memory_bytes",
            "Peak memory of each run that ended.",
            buckets=_PEAK_BUCKETS,
            registry=self._registry,
        )
        self._least_headroom = self._gauge(
            "least_headroom_ratio", "The share of its limit left free by the root module that leaves least."
        )
        self._least_headroom.set(1)
        self._source_up = self._gauge("source_up", "Whether a source of events works.", "source")
        self._lost = self._counter("events_lost", "Events that a source lost.", "source", values=SOURCES)
        self._store_failures = self._counter("store_failures", "Writes to the state folder that failed.")
        self._store_writable = self._gauge("store_writable", "Whether the state folder took a trial write.")
        self._store_writable.set(1)
        self._sent = self._counter("delivery_sent", "Incidents delivered.", "target", values=TARGETS)
        self._failures = self._counter("delivery_failures", "Attempts that failed.", "target", values=TARGETS)
        self._dropped = self._counter("delivery_dropped", "Incidents given up on.", "target", values=TARGETS)
        self._gauge("build_info", "The running release.", "version").labels(__version__).set(1)
        self.edition = object()
        self._text = object(), b""
        self._gauges_text: tuple[object, bytes] = None, b""

    @_outdates_the_text
    def incident_final(self, incident: Incident) -> None:
        victim = incident.victim
        self._incidents.labels(incident.cause, (victim and victim.role) or "unknown").inc()
        if victim and victim.role == "provider":
            self._provider_incidents.labels(incident.cause, self._crashed_providers.of(victim.provider)).inc()
        self._last_incident.set(datetime.fromisoformat(incident.time).timestamp())

    @_outdates_the_text
    def run_ended(self, outcome: str, peak_bytes: int | None) -> None:
        self._runs.labels(outcome).inc()
        if peak_bytes is not None:
            self._peak.observe(peak_bytes)

    @_outdates_the_text
    def least_headroom(self, ratio: float) -> None:
        self._least_headroom.set(max(0.0, ratio))

    @_outdates_the_text
    def process_started(self, role: str) -> None:
        self._starts.labels(role).inc()

    @_outdates_the_text
    def source_up(self, source: str, up: bool) -> None:
        """A source that was turned off is never reported, so that it raises no alert."""
        self._source_up.labels(source).set(up)
        self._lost.labels(source)

    @_outdates_the_text
    def events_lost(self, source: str, count: int) -> None:
        self._lost.labels(source).inc(count)

    @_outdates_the_text
    def store_failed(self) -> None:
        self._store_failures.inc()

    @_outdates_the_text
    def store_writable(self, writable: bool) -> None:
        self._store_writable.set(writable)

    @_outdates_the_text
    def delivery_sent(self, target: str) -> None:
        self._sent.labels(target).inc()

    @_outdates_the_text
    def delivery_failed(self, target: str) -> None:
        self._failures.labels(target).inc()

    @_outdates_the_text
    def delivery_dropped(self, target: str) -> None:
        self._dropped.labels(target).inc()

    def watch_backlog(self, target: str, backlog: Callable[[], QueueSize]) -> None:
        self._backlogs[target] = backlog

    def exposition(self) -> bytes:
        """Writing the text out would be most of an idle daemon's work, and it seldom changes."""
        if (edition := self.edition) is not self._text[0]:
            self._text = edition, generate_latest(self._registry)
        if (readings := (self._live(), self._read_backlogs())) != self._gauges_text[0]:
            self._gauges_text = readings, generate_latest(_Families(list(self._gauges(*readings))))
        return self._text[1] + self._gauges_text[1]

    def _read_backlogs(self) -> dict[str, QueueSize]:
        return {
            name: self._backlogs[name]() if name in self._backlogs else QueueSize(0, 0) for name in TARGETS
        }

    def _gauges(self, live: LiveStats, backlogs: Mapping[str, QueueSize]) -> Iterable[Metric]:
        """The gauges that are read at the moment of the scrape."""
        processes = {(role,): live.processes.get(role, 0) for role in ROLES}
        yield _family("processes", "Watched processes alive now.", ["role"], processes)
        resident = Tally[tuple[str, ...]]({("core", ""): 0})
        for (role, provider), size in live.resident_bytes.items():
            resident[role, self._running_providers.of(provider) if role == "provider" else ""] += size
        yield _family(
            "watched_resident_memory_bytes", "Their resident memory.", ["role", "provider"], resident
        )
        ratio = {(): live.limit_usage_ratio}
        yield _family(
            "memory_limit_usage_ratio", "Use of its limit by the live run nearest to one.", [], ratio
        )
        stalled = {(kind,): live.stalled.get(kind, 0) for kind in WAIT_KINDS}
        yield _family("stalled_runs", "Live runs that make no progress, by their wait.", ["kind"], stalled)
        lengths = {(name,): backlog.length for name, backlog in backlogs.items()}
        yield _family("delivery_queue_length", "Incidents waiting to be delivered.", ["target"], lengths)
        ages = {(name,): backlog.oldest_age_seconds for name, backlog in backlogs.items()}
        yield _family("delivery_oldest_age_seconds", "How long the oldest has waited.", ["target"], ages)

    def _counter(self, name: str, text: str, *labels: str, values: Iterable[str] = ()) -> Counter:
        counter = Counter(f"tfcoroner_{name}_total", text, labels, registry=self._registry)
        for value in values:
            counter.labels(value)
        return counter

    def _gauge(self, name: str, text: str, *labels: str) -> Gauge:
        return Gauge(f"tfcoroner_{name}", text, labels, registry=self._registry)


class _Families(Collector):
    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return self._families


class _ProviderLabels:
    """The first names seen keep their own label. A job chooses these names, so the rest become `other`."""

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._lock = threading.Lock()

    def of(self, name: str | None) -> str:
        with self._lock:
            if name and len(self._names) < MAX_PROVIDERS and _PROVIDER_NAME.fullmatch(name):
                self._names.add(name)
            return name if name and name in self._names else "other"


def _family(name: str, text: str, labels: list[str], values: Mapping[_Labels, float]) -> Metric:
    family = GaugeMetricFamily(f"tfcoroner_{name}", text, labels=labels)
    for label_values, value in values.items():
        family.add_metric(label_values, value)
    return family
