"""Evictions and deletions, as the kubelet tells of them."""

from signal import SIGKILL, SIGTERM

import pytest

from tests.support.replay import PROVIDER, Replay
from tfcoroner.host.containers import container_of
from tfcoroner.logs.system.kubelet import KubeletLog
from tfcoroner.model.events import DaemonLine, Exit, Signal
from tfcoroner.model.run_record import Ancestor

INIT, CORE = 5, 10
UID = "0b1c2d3e-aaaa-bbbb-cccc-0123456789ab"
CGROUP = f"/kubepods.slice/kubepods-pod{UID.replace('-', '_')}.slice/cri-containerd-{'a' * 64}.scope"
SHORT_OF_MEMORY = '"Eviction manager: must evict pod(s) to reclaim" resourceName="memory"'
RANKED = '"Eviction manager: pods ranked for eviction" pods=["ci/job","ci/other"]'
EVICTED = '"Eviction manager: pod is evicted successfully" pod="ci/job"'
CLEANED_UP = (
    f'"Cleaned up orphaned pod volumes dir" podUID="{UID}" path="/var/lib/kubelet/pods/{UID}/volumes"'
)
DELETE = '"SyncLoop DELETE" source="api" pods=["ci/job"]'


def logged(message):
    return f"I1012 19:34:45.445172    2480 eviction_manager.go:627] {message}"


class Pod:
    def __init__(self):
        self.player = player = Replay(without=("ebpf",))
        player.machine.spawn(INIT, 90.0, "sh")
        player.start(CORE, 100.0, parent=INIT, cgroup=CGROUP)
        [run] = player.tracker.runs.values()
        context = run.record.context
        context.run.namespace, context.run.pod = "ci", "job"
        context.container_init = Ancestor(pid=INIT, start_ticks=9000, parent_pid=1, comm="sh")

    def kubelet_says(self, time, *messages):
        for message in messages:
            self.player.deliver(DaemonLine(time, "kubelet", logged(message)))

    def end(self, time, *, core=SIGKILL, init=SIGKILL):
        self.player.end(CORE, time, core)
        del self.player.machine.living[INIT]
        self.player.deliver(Exit(time + 0.01, INIT, init))

    def verdict(self):
        [verdict] = self.player.verdicts()
        return verdict


def test_an_eviction_for_memory_is_named_though_the_kubelet_tells_of_it_late():
    pod = Pod()
    pod.kubelet_says(109.0, SHORT_OF_MEMORY, RANKED)
    pod.end(110.0)
    pod.kubelet_says(117.0, EVICTED, CLEANED_UP)
    verdict = pod.verdict()
    assert (verdict.cause, verdict.certainty) == ("killed", "proven")
    assert "evicted the job's pod, since its node was short of memory" in verdict.summary
    assert "ruled out" in verdict.summary
    assert "neither" not in verdict.summary
    assert "memory request" in verdict.advice[0]
    assert [one.text for one in verdict.evidence[:2]] == [logged(SHORT_OF_MEMORY), logged(EVICTED)]
    assert pod.player.snapshots[-1].time < 118


@pytest.mark.parametrize(("before", "after"), [([DELETE], []), ([], [CLEANED_UP])])
def test_a_deletion_is_named_at_either_verbosity(before, after):
    pod = Pod()
    pod.kubelet_says(105.0, *before)
    pod.end(110.0)
    pod.kubelet_says(114.0, *after)
    assert "its pod was deleted" in pod.verdict().summary


def test_a_cancel_that_the_first_process_passed_on_names_the_deletion():
    pod = Pod()
    pod.player.start(11, 101.0, PROVIDER, parent=CORE, cgroup=CGROUP)
    pod.player.deliver(Signal(109.9, CORE, SIGTERM, 0, INIT, "tini", 0))
    pod.player.end(11, 109.95, SIGTERM)
    pod.end(110.0, core=SIGTERM, init=143 << 8)
    pod.kubelet_says(114.0, CLEANED_UP)
    verdict = pod.verdict()
    assert verdict.cause == "interrupted"
    assert verdict.summary.startswith("The job's container was stopped, and its pod was deleted.")


def test_a_pod_that_is_deleted_because_its_job_has_ended_explains_nothing_and_delays_nothing():
    pod = Pod()
    pod.end(110.0, init=137 << 8)
    pod.kubelet_says(111.0, DELETE)
    assert "pod" not in pod.verdict().summary
    assert pod.player.snapshots[-1].time < 113


def test_another_pods_eviction_explains_nothing():
    pod = Pod()
    pod.end(110.0)
    pod.kubelet_says(111.0, SHORT_OF_MEMORY, RANKED, EVICTED.replace("ci/job", "ci/other"))
    assert "evicted" not in pod.verdict().summary


def test_an_oom_kill_stays_one_when_the_pod_is_evicted_too():
    pod = Pod()
    pod.player.kernel_kill(CORE, 110.0, comm="terraform", cgroup=CGROUP)
    pod.end(110.0)
    pod.kubelet_says(111.0, SHORT_OF_MEMORY, RANKED, EVICTED)
    assert pod.verdict().cause == "oom_kill"


def reasons(*lines):
    log = KubeletLog()
    return [(stop.pod, stop.reason) for line in lines for stop in log.feed(line, 1.0)]


def test_an_earlier_shortage_is_not_the_reason_for_a_later_eviction():
    found = reasons(*map(logged, [SHORT_OF_MEMORY, RANKED, EVICTED.replace("job", "other"), EVICTED]))
    assert found == [("ci/other", "evicted_for_memory"), ("ci/job", "evicted")]


def test_older_kubelets_and_slow_pods():
    ranked = '"Eviction manager: pods ranked for eviction" pods=[ci/job kube-system/dns]'
    slow = '"Eviction manager: pod failed to evict" err="timeout waiting to kill pod" pod="ci/job"'
    disk = SHORT_OF_MEMORY.replace("memory", "ephemeral-storage")
    assert reasons(*map(logged, [disk, ranked, slow])) == [("ci/job", "evicted_for_disk")]


def test_what_the_kubelet_quotes_of_a_job_is_not_its_own_word():
    assert reasons(logged(f'"Probe failed" output="{logged(EVICTED)}"'), f"\t{logged(EVICTED)}") == []


def test_a_container_that_the_kubelet_names_after_the_run_began_gets_its_name(tmp_path, monkeypatch):
    monkeypatch.setattr("tfcoroner.tracking.run.container_of", lambda path: container_of(path, str(tmp_path)))
    pod = Pod()
    pod.player.advance(101.0)
    (tmp_path / "containers").mkdir()
    (tmp_path / "containers" / f"job_ci_build-{'a' * 64}.log").touch()
    pod.end(103.0)
    [snapshot] = pod.player.final_snapshots()
    assert snapshot.record.context.run.container_name == "build"
