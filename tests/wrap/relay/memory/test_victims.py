"""Whom the kernel would kill. Sizes are in MiB, under a limit of 1,000."""

import subprocess
from types import SimpleNamespace

import pytest

from tfcoroner.wrap.relay.memory import victims
from tfcoroner.wrap.relay.memory.limits import Held

CORE, PROVIDER = 1, 2


@pytest.mark.parametrize(
    ("ours", "our_adjustment", "neighbours", "hidden", "expected"),
    [
        pytest.param(900, 0, [(20, 0)], 0, True, id="alone"),
        pytest.param(200, 0, [(700, 0)], 0, False, id="a neighbour is the hog"),
        pytest.param(400, 0, [(300, 0), (250, 0)], 0, True, id="the largest of three jobs"),
        pytest.param(300, 0, [], 650, False, id="the rest is hidden"),
        pytest.param(600, 0, [], 350, True, id="larger than all that is hidden"),
        pytest.param(600, -997, [], 350, False, id="a guaranteed pod on a full node"),
        pytest.param(600, -997, [(350, -997)], 0, True, id="a guaranteed pod at its own limit"),
        pytest.param(600, 0, [(300, 1000)], 0, False, id="a neighbour has offered itself"),
        pytest.param(600, 0, [(5, 1000), (300, 0)], 0, True, id="but is too small to help"),
    ],
)
def test_the_guard_acts_only_if_the_kernel_would_kill_the_run(
    monkeypatch, ours, our_adjustment, neighbours, hidden, expected
):
    processes = {CORE: (30, our_adjustment), PROVIDER: (ours, our_adjustment)} | dict(
        enumerate(neighbours, 3)
    )
    monkeypatch.setattr(victims, "size_of", lambda pid: processes[pid][0])
    monkeypatch.setattr(victims, "_adjustment", lambda pid: processes[pid][1])
    held = hidden + sum(size for size, _ in processes.values())
    limit = SimpleNamespace(held=lambda: Held(held, held), pids=lambda: list(processes))
    core = SimpleNamespace(process=SimpleNamespace(pid=CORE))
    assert victims.is_ours_to_lose(limit, 1000, core, {CORE, PROVIDER}) is expected


def test_no_memory_is_taken_from_a_process_that_was_not_killed():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        victims.take_memory_back(process.pid)
        assert process.communicate(b"alive")[0] == b"alive"
