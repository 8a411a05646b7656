"""The event loop asks eBPF for output, which does not wake it."""

import os
from unittest.mock import Mock

from tfcoroner.model.sources import EBPF, SOURCES
from tfcoroner.recording import sources
from tfcoroner.recording.watcher import Watcher
from tfcoroner.settings import Settings
from tfcoroner.tracking.machine import Machine
from tfcoroner.tracking.run import NEVER


def test_output_is_read_before_a_sample_and_before_a_live_record(monkeypatch):
    never_ready, order = os.eventfd(0), []
    ebpf = Mock(fileno=lambda: never_ready, read=lambda: order.append("read") or [])
    monkeypatch.setattr(sources, "open_source", lambda *_: ebpf)
    settings = Settings(without=[name for name in SOURCES if name != EBPF])
    watcher = Watcher(settings, Mock(Machine, identify=lambda *_: None), Mock())
    watcher.start()
    watcher.step(0)
    order.clear()

    watcher.step(0)
    assert order == []
    watcher.publisher = Mock(deadline=0, step=lambda _: order.append("publish"))
    watcher.step(0)
    watcher.publisher.deadline, watcher.tracker.deadline = NEVER, 0
    monkeypatch.setattr(watcher.tracker, "tick", lambda _: order.append("sample"))
    watcher.step(0)
    assert order == ["read", "publish", "read", "sample"]
    watcher.close()
    os.close(never_ready)
