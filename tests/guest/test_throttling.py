"""A job that has a `memory.high`, and no `memory.max`."""

import json

import pytest

from tests.packaging.support import eventually
from tests.support.guest_runner import LIMIT_BYTES, PATIENCE_SECONDS, PLAN, PROVIDER_HOG

pytestmark = [pytest.mark.guest, pytest.mark.full]


def test_a_stall_at_memory_high_is_named_as_throttling(runner):
    runner.run("systemctl stop tfcoroner; echo 'stall_seconds = 20' > /etc/tfcoroner/config.toml")
    runner.run("systemctl start tfcoroner")
    runner.begin()
    runner.job(PROVIDER_HOG).start(PLAN, f"MemoryHigh={LIMIT_BYTES}")
    eventually(lambda: runner.rise("stalled_runs", kind="memory"), PATIENCE_SECONDS)
    [run] = json.loads(runner.run("tfcoroner ps --json").stdout)["runs"]
    assert run["memory"]["limit_bytes"] == LIMIT_BYTES
    assert "`memory.high` of 250 MiB" in run["waiting"][0]["text"]
