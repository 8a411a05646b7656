"""Jobs in pods under a real kubelet, watched by the chart's own pod."""

import pytest

from tests.packaging.support import eventually
from tests.support.guest_hogs import APPLY_PLAN, GUARDED, HOGS, Planned
from tests.support.guest_runner import GATED, LIMIT_BYTES, PLAN, Job
from tests.support.kubernetes_node import PATIENCE_SECONDS, running_node

pytestmark = [pytest.mark.guest, pytest.mark.full]

HOG = 'data "local_file" "a" { filename = "large" }\n'
# The kubelet looks every ten seconds, so this stops short of the kernel's own limit.
FILL_THE_NODE = """
until test -e grow; do sleep 1; done
while test "$(awk '/MemAvailable/ { print $2 }' /proc/meminfo)" -gt 450000; do
    head -c 50M /dev/zero >> /ram/ballast
done
"""


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with running_node(tmp_path_factory.mktemp("cluster")) as node:
        yield node


@pytest.fixture
def node(running):
    running.begin()
    return running


def place_of(incident):
    run = incident["run"]
    return run["namespace"], run["pod"], run["container_name"]


def assert_core_was_stopped(incident, words):
    assert (incident["cause"], incident["victim"]["role"]) == ("killed", "core")
    assert words in incident["summary"]
    assert "An OOM kill is ruled out" in incident["summary"]
    assert incident["oom_kills"] == []


def test_a_group_kill_at_a_pods_limit_is_one_incident_with_the_first_victim(node):
    script = f"trap 'touch trapped' EXIT; tfcoroner run -- {PLAN}; touch went-on"
    job = node.start_job("greedy", HOG, script, resources={"limits": {"memory": LIMIT_BYTES}})
    eventually(lambda: node.pod_status("greedy")["phase"] == "Failed", PATIENCE_SECONDS)
    [container] = node.pod_status("greedy")["containerStatuses"]

    incident = node.only_incident()
    assert (incident["cause"], incident["certainty"]) == ("oom_kill", "proven")
    assert (incident["victim"]["provider"], incident["victim"]["pid"]) == ("local", node.kernel_victims()[0])
    assert incident["oom_kills"][0]["limit_bytes"] == LIMIT_BYTES
    assert place_of(incident) == ("default", "greedy", "build")
    assert container["containerID"] == f"containerd://{incident['run']['container']}"
    # As the manual warns, nothing in the container outlives the kill.
    assert not {"trapped", "went-on"} & set(node.run(f"ls {job.folder}").stdout.split())


@pytest.mark.parametrize("hog", ["provider, fast", "provider, slow", "core, slow"])
def test_under_the_guard_the_state_is_saved_and_the_container_lives_on(node, hog):
    planned = Planned(node.guest, HOGS[hog], lambda config: Job(node.guest, config, None))
    # The pod has its own /dev/shm. The ballast leaves little to grow, which saves time.
    prepare = "truncate -s 900M /dev/shm/large; fallocate --length 850M /ram/ballast"
    name, script = planned.job.unit, f"{prepare}; {GUARDED} {APPLY_PLAN} > output 2>&1"

    def run():
        node.start_in_pod(name, planned.job, script, resources={"limits": {"memory": "1Gi"}})
        eventually(lambda: node.pod_status(name)["phase"] == "Failed", PATIENCE_SECONDS)
        [container] = node.pod_status(name)["containerStatuses"]
        return container["state"]["terminated"]["exitCode"], planned.job.output().decode()

    outcome = planned.try_once(run)
    assert outcome.has_every_change, outcome.output
    assert HOGS[hog].role == "core" or not outcome.is_locked
    assert outcome.has_the_guards_verdict, outcome.output
    incident = node.only_incident()
    assert (incident["cause"], incident["oom_kills"][0]["killer"]) == ("oom_kill", "tfcoroner")
    assert place_of(incident) == ("default", name, "build")


@pytest.mark.parametrize("verbosity", [0, 2])
def test_a_deleted_pod_is_named_as_such(node, verbosity):
    if verbosity:
        node.start_kubelet(f"--v={verbosity}")
    name = f"deleted-{verbosity}"
    node.start_job(name, GATED, f"{PLAN}; true").hold_gate()
    node.delete_pod(name)
    incident = node.only_incident()
    assert_core_was_stopped(incident, "its pod was deleted")
    assert place_of(incident) == ("default", name, "build")


def test_an_eviction_for_memory_is_named_as_such(node):
    job = node.start_job("evicted", GATED, f"({FILL_THE_NODE}) & {PLAN}; true")
    job.hold_gate()
    node.run(f"touch {job.folder}/grow")
    eventually(lambda: node.pod_status("evicted").get("reason") == "Evicted", PATIENCE_SECONDS)
    incident = node.only_incident()
    assert_core_was_stopped(incident, "evicted the job's pod, since its node was short of memory")
    assert place_of(incident) == ("default", "evicted", "build")
