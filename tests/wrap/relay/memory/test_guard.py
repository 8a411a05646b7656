"""Real Terraform really grows, under a stand-in for its cgroup that sums the job's memory."""

import contextlib
import json
import os
import signal
import subprocess
import threading
import time
from pathlib import Path

import psutil
import pytest

from tests.support import toolchain
from tests.support.backend import remote_backend
from tests.support.cgroup_stand_in import MIB, CgroupStandIn
from tests.support.daemon import Daemon, provider_of, unpack, wait_for, wait_for_text
from tests.support.workspace import APPLY, Workspace
from tests.wrap.jobs import patched

LIMIT = 1000 * MIB
HELD_BY_OTHERS = 850 * MIB
FEED_BYTES = 8 * MIB
DONE = 'resource "terraform_data" "done" { count = 3 }\n'
GATE = '"gate${substr(join("", terraform_data.done[*].id), 0, 0)}"'
PROVIDER_READS = f'data "local_file" "a" {{ filename = {GATE} }}\n'
CORE_READS = f'output "a" {{ value = file({GATE}) == "" }}\n'
AFTERWARDS = f'resource "terraform_data" "afterwards" {{ input = file({GATE}) }}\n'
SENT = "was sent one SIGINT"


class GuardedApply:
    """It finishes three changes, and then one of its processes reads from a pipe into memory."""

    def __init__(self, folder, wrapper, backend, cleanup):
        self.folder, self._wrapper, self.backend, self._cleanup = folder, wrapper, backend, cleanup
        self.patch, self.env = "", {}

    def start(self, reader, *, guard="--guard=memory", script=None, tool=None, kills_whole_group=True):
        self.cgroup = CgroupStandIn(self.folder / "cgroup", LIMIT, kills_whole_group=kills_whole_group)
        workspace = Workspace(self.folder / "job", self.backend.config + DONE + reader, tool)
        os.mkfifo(workspace.path / "gate")
        command = (*self._wrapper[:-1], guard, "--bundle-dir", self.folder, "--")
        wrapper = patched(command, self.cgroup.patch + self.patch)
        with (self.folder / "output").open("wb") as output:
            prefix = (*wrapper, *(("sh", "-c", script) if script else ()))
            self.process = workspace.start(
                *APPLY, prefix=prefix, env=self.env, stdout=output, stderr=subprocess.STDOUT
            )
        self._cleanup.callback(self._end)
        self.gate = self._cleanup.enter_context((workspace.path / "gate").open("wb", buffering=0))
        return self

    def grow_until_it_is_stopped(self):
        threading.Thread(target=self._feed, daemon=True).start()
        programs = self.programs()
        while self.process.poll() is None:
            self.cgroup.hold(HELD_BY_OTHERS + sum(map(anonymous_bytes, programs)))
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(0.002)
        return self.process.returncode

    def creep_until_it_saves(self, reader, **options):
        """Only the stand-in grows, so that an interrupt is enough. The read then ends."""
        log = self.folder / "tf.log"
        self.env = {"TF_LOG_CORE": "info", "TF_LOG_PATH": str(log)}
        self.start(reader, **options)
        held = iter(range(int(0.96 * LIMIT), int(0.975 * LIMIT), 1 << 17))

        def creep():
            self.cgroup.hold(next(held, int(0.975 * LIMIT)))
            return self.saved

        wait_for(creep, what="the save")
        # Core saves before it stops its walk. Until then it would go on, and wait at the gate again.
        wait_for_text(log, "waiting for graceful stop")
        self.gate.close()
        return self.process.wait(60)

    def programs(self):
        everything = psutil.Process(self.process.pid).children(recursive=True)
        return [one for one in everything if one.name().startswith(("terraform", "tofu"))]

    def wait_for_steering(self):
        """The guard has then found the provider, and measured the cgroup."""
        score = Path(f"/proc/{provider_of(self.process, 'local').pid}/oom_score_adj")
        own = int(Path("/proc/self/oom_score_adj").read_text())
        return wait_for(lambda: int(score.read_text()) - own, what="the provider's score to rise")

    @property
    def output(self):
        return (self.folder / "output").read_text()

    @property
    def saved(self):
        resources = json.loads(self.backend.state or "{}").get("resources", [])
        return sum(len(one["instances"]) for one in resources if one["name"] == "done")

    def incident(self):
        [bundle] = self.folder.glob("*.tar.gz")
        return json.loads(unpack(bundle.read_bytes())["incident.json"])

    def _feed(self):
        with contextlib.suppress(OSError, ValueError):
            for _ in range(60):
                self.gate.write(bytes(FEED_BYTES))
                time.sleep(0.05)
            self.gate.close()

    def _end(self):
        for process in self.programs() if self.process.poll() is None else ():
            process.kill()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


def anonymous_bytes(process):
    with contextlib.suppress(psutil.Error):
        return (sizes := process.memory_info()).rss - sizes.shared
    return 0


@pytest.fixture
def apply(tmp_path, wrapper):
    with remote_backend() as backend, contextlib.ExitStack() as cleanup:
        yield GuardedApply(tmp_path, wrapper, backend, cleanup)


def assert_is_a_guarded_stop(incident, role):
    [kill] = incident["oom_kills"]
    assert (incident["cause"], incident["certainty"]) == ("oom_kill", "proven")
    assert (kill["killer"], kill["scope"], kill["limit_bytes"]) == ("tfcoroner", "cgroup", LIMIT)
    assert incident["victim"]["role"] == role
    assert "The memory guard stopped the run" in incident["summary"]
    assert any("set its cgroup's limit to" in step for step in incident["advice"])
    assert not any("--guard" in step for step in incident["advice"])


def test_a_growing_provider_is_killed_and_run_and_the_daemon_both_count_an_oom_kill(apply, tmp_path):
    with Daemon(tmp_path / "daemon") as daemon:
        assert apply.start(PROVIDER_READS).grow_until_it_is_stopped() == 1
        incidents = apply.incident(), daemon.only_incident()
        assert daemon.metric("tfcoroner_incidents_total") == 1
        assert daemon.metric("tfcoroner_incidents_total", cause="oom_kill", role="provider") == 1
        [module] = json.loads(daemon.cli("capacity", "--json").stdout)["root_modules"]
    assert (apply.saved, apply.backend.lock, apply.output.count(SENT)) == (3, None, 1)
    assert module["need_bytes"] >= LIMIT
    for incident in incidents:
        assert_is_a_guarded_stop(incident, "provider")
        assert (incident["victim"]["provider"], incident["victim"]["signal"]) == ("local", "SIGKILL")
        assert "Core saved its state, with 3 finished changes." in incident["summary"]
        assert incident["recovery"]["retry"] == "safe"


@pytest.mark.full
def test_under_a_script_and_the_cancel_guard_too(apply):
    apply.start(PROVIDER_READS, guard="--guard", script='"$0" "$@" | cat; exit 7', tool=toolchain.opentofu())
    assert apply.grow_until_it_is_stopped() == 7
    assert (apply.saved, apply.backend.lock) == (3, None)
    assert_is_a_guarded_stop(apply.incident(), "provider")


def test_a_growing_core_saves_and_is_killed_before_the_whole_job_would_be(apply):
    assert apply.start(CORE_READS).grow_until_it_is_stopped() == -signal.SIGKILL
    assert_is_a_guarded_stop(incident := apply.incident(), "core")
    assert "killed before it could confirm the save" in incident["summary"]
    assert incident["recovery"]["retry"] == "unsafe"


def test_a_core_that_obeys_the_interrupt_leaves_nothing_to_mend(apply):
    assert apply.creep_until_it_saves(AFTERWARDS) == 1
    assert (apply.saved, apply.backend.lock) == (3, None)
    assert_is_a_guarded_stop(incident := apply.incident(), "core")
    assert "Core saved its state, with 3 finished changes." in incident["summary"]


def test_the_stop_is_an_oom_kill_even_if_the_analysis_starts_too_late_to_see_core(apply):
    apply.patch = "from tfcoroner.tracking.machine import Machine; Machine.identify = lambda *_, **__: None"
    assert apply.creep_until_it_saves(AFTERWARDS) == 1
    incident = apply.incident()
    assert (incident["cause"], incident["oom_kills"][0]["killer"]) == ("oom_kill", "tfcoroner")


@pytest.mark.full
@pytest.mark.parametrize("script", [None, '"$0" "$@"; true'])
def test_a_run_that_finishes_all_the_same_opens_no_incident(apply, script):
    assert apply.creep_until_it_saves(CORE_READS, script=script) == 0
    assert SENT in apply.output
    assert not list(apply.folder.glob("*.tar.gz"))


def test_a_run_finishes_when_a_neighbour_fills_the_limit_and_its_provider_ranks_just_above_core(apply):
    apply.start(PROVIDER_READS, kills_whole_group=False)
    assert 0 < apply.wait_for_steering() < 30
    held = iter(range(int(0.98 * LIMIT), LIMIT, 1 << 14))

    def creep():
        apply.cgroup.hold(next(held, LIMIT))
        return apply.wait_for_steering() >= 30

    # Scores are now shares of the cgroup's limit, so the guard has seen how full it is.
    wait_for(creep, what="the guard to measure")
    apply.gate.close()
    assert (apply.process.wait(60), apply.saved) == (0, 3)
    assert "tfcoroner" not in apply.output
