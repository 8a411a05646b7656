import pytest
from prometheus_client.utils import floatToGoString

from tests.support.incidents import EPOCH, incident
from tests.support.outlets import idle_metrics, samples
from tfcoroner import __version__
from tfcoroner.diagnosis.causes import incident_causes
from tfcoroner.outlets.metrics import MAX_PROVIDERS, LiveStats, Metrics, QueueSize


def test_counters_with_fixed_labels_exist_at_zero_from_the_start():
    expected = [
        *(
            ("incidents_total", cause, role)
            for cause in incident_causes()
            for role in ("core", "provider", "unknown")
        ),
        *(("runs_total", outcome) for outcome in ("ok", "failed", "interrupted", "crashed", "unknown")),
        *(("process_starts_total", role) for role in ("core", "provider")),
        *(("events_lost_total", source) for source in ("proc-events", "kmsg", "journal", "ebpf")),
        *(
            (f"delivery_{what}_total", target)
            for what in ("sent", "failures", "dropped")
            for target in ("upload", "webhook")
        ),
        ("store_failures_total",),
    ]
    seen = samples(idle_metrics().exposition())
    counters = {key: value for key, value in seen.items() if key[0].endswith(("_total", "_created"))}
    assert counters == dict.fromkeys(expected, 0)
    assert seen["build_info", __version__] == 1


EVENTS = {
    "incident_final": [incident(0)],
    "run_ended": ["ok", None],
    "least_headroom": [0.5],
    "process_started": ["core"],
    "source_up": ["kmsg", True],
    "events_lost": ["kmsg", 1],
    "store_failed": [],
    "store_writable": [False],
    "delivery_sent": ["upload"],
    "delivery_failed": ["upload"],
    "delivery_dropped": ["upload"],
    "watch_backlog": ["upload", lambda: QueueSize(1, 1.0)],
}


@pytest.mark.parametrize(
    "event", sorted({name for name in vars(Metrics) if name[0] != "_"} - {"collect", "exposition"})
)
def test_each_event_shows_in_the_very_next_scrape(event):
    metrics = idle_metrics()
    before = metrics.exposition()
    getattr(metrics, event)(*EVENTS[event])
    assert metrics.exposition() != before


def test_each_event_moves_only_its_own_series():
    metrics = idle_metrics()
    before = samples(metrics.exposition())
    metrics.incident_final(incident(0))
    metrics.incident_final(incident(1, cause="panic", provider=None))
    metrics.incident_final(incident(2, cause="vanished", victim=None))
    metrics.run_ended("crashed", 50 << 30)
    metrics.run_ended("ok", None)
    metrics.process_started("core")
    metrics.source_up("kmsg", True)
    metrics.source_up("ebpf", False)
    metrics.events_lost("kmsg", 7)
    metrics.store_failed()
    assert dict(samples(metrics.exposition()).items() - before.items()) == {
        ("incidents_total", "oom_kill", "provider"): 1,
        ("incidents_total", "panic", "core"): 1,
        ("incidents_total", "vanished", "unknown"): 1,
        ("provider_incidents_total", "oom_kill", "aws"): 1,
        ("last_incident_timestamp_seconds",): EPOCH + 120,
        ("runs_total", "crashed"): 1,
        ("runs_total", "ok"): 1,
        ("run_peak_memory_bytes_bucket", floatToGoString(64 << 30)): 1,
        ("run_peak_memory_bytes_bucket", "+Inf"): 1,
        ("run_peak_memory_bytes_count",): 1,
        ("run_peak_memory_bytes_sum",): 50 << 30,
        ("process_starts_total", "core"): 1,
        ("source_up", "kmsg"): 1,
        ("source_up", "ebpf"): 0,
        ("events_lost_total", "kmsg"): 7,
        ("store_failures_total",): 1,
    }


def test_live_figures_are_read_at_each_scrape():
    live = [LiveStats({"core": 1, "provider": 3}, {("core", None): 10, ("provider", "aws"): 20}, 0.9)]
    metrics = Metrics(lambda: live[-1])
    seen = samples(metrics.exposition())
    assert (seen["processes", "provider"], seen["memory_limit_usage_ratio",]) == (3, 0.9)
    assert seen["watched_resident_memory_bytes", "", "core"] == 10
    assert seen["watched_resident_memory_bytes", "aws", "provider"] == 20
    live.append(LiveStats({}, {}, 0))
    seen = samples(metrics.exposition())
    assert seen["processes", "provider"] == 0
    assert ("watched_resident_memory_bytes", "aws", "provider") not in seen


def test_false_providers_become_other_and_leave_room_for_those_that_crash():
    names = ['x"}\nforged 1', "/home/job/path", "a" * 500, None, *(f"false{n}" for n in range(1000))]
    metrics = Metrics(lambda: LiveStats({}, {("provider", name): 1 for name in names}, 0))
    resident = {
        key[1]: value
        for key, value in samples(metrics.exposition()).items()
        if key[2:] == ("provider",) and "resident" in key[0]
    }
    assert resident == {f"false{n}": 1 for n in range(MAX_PROVIDERS)} | {"other": len(names) - MAX_PROVIDERS}
    for name in ["aws", *filter(None, names[:100])]:
        metrics.incident_final(incident(provider=name))
    crashed = [key[2] for key in samples(metrics.exposition()) if key[0] == "provider_incidents_total"]
    assert (len(crashed), "aws" in crashed, "other" in crashed) == (MAX_PROVIDERS + 1, True, True)
