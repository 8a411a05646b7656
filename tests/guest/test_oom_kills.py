"""A real OOM kill becomes one incident, one count and a bundle."""

import re

import pytest

from tests.support.guest_runner import CORE_HOG, GATED, LIMIT_BYTES, LIMITED, MACHINE_HOG, PLAN, PROVIDER_HOG
from tests.support.pages import sections
from tfcoroner.phrases import size

pytestmark = pytest.mark.guest

IN_NAMESPACE = (
    f"unshare --pid --fork --mount-proc setpriv --reuid=runner --regid=runner --clear-groups {PLAN}"
)
SCENES = {
    "provider at the limit": (PROVIDER_HOG, PLAN, LIMITED, "provider"),
    "core at the limit": (CORE_HOG, PLAN, LIMITED, "core"),
    "provider exhausts the machine": (MACHINE_HOG, PLAN, (), "provider"),
    "provider in a pid namespace": (PROVIDER_HOG, IN_NAMESPACE, LIMITED, "provider"),
}
SOURCES_OFF = {"both logs": (), "kmsg alone": ("journal",), "journal alone": ("kmsg",)}
QUICK = {("kmsg alone", "provider at the limit"), ("journal alone", "provider in a pid namespace")}


@pytest.mark.parametrize(
    ("logs", "scene"),
    [
        pytest.param(
            logs, scene, marks=() if logs == "both logs" or (logs, scene) in QUICK else pytest.mark.full
        )
        for logs in SOURCES_OFF
        for scene in SCENES
    ],
)
def test_an_oom_kill_is_proven_once(runner, logs, scene):
    config, script, limits, role = SCENES[scene]
    runner.watch(*SOURCES_OFF[logs])
    job = runner.job(config).start(script, *limits, user="root" if script == IN_NAMESPACE else "runner")
    assert job.wait() == (137 if role == "core" else 1)

    incident = runner.only_incident()
    victim, (kill,) = incident["victim"], incident["oom_kills"]
    assert (incident["cause"], incident["certainty"], incident["sender"]) == ("oom_kill", "proven", None)
    assert (victim["role"], victim["signal"]) == (role, "SIGKILL")
    assert victim["pid"] == kill["pid"] == runner.kernel_victims()[-1]
    if role == "provider":
        assert (victim["provider"], victim["provider_version"]) == ("local", "2.9.0")
        assert [(call["rpc"], call["type"]) for call in incident["in_flight"]] == [
            ("ReadDataSource", "local_file")
        ]
    assert (kill["killer"], kill["scope"]) == ("kernel", "cgroup" if limits else "global")
    assert kill["limit_bytes"] == LIMIT_BYTES or not limits
    assert victim["peak_rss_bytes"] >= kill["anon_rss_bytes"] > 100 << 20
    assert incident["memory"]["hog"]["is_victim"]
    assert (incident["run"]["uid"], incident["run"]["cgroup"]) == (1001, f"/system.slice/{job.unit}.service")
    assert not {evidence["source"] for evidence in incident["evidence"]} & set(SOURCES_OFF[logs])
    (process,) = [process for process in incident["processes"] if process["pid"] == victim["pid"]]
    assert (process["job_pid"] != victim["pid"]) == (script == IN_NAMESPACE)

    assert runner.get(f"/api/v1/incidents/{incident['id']}/bundle", token=False)[0] == 401
    assert f"Killed process {victim['pid']} ".encode() in runner.bundle(incident)["kernel.log"]
    check_its_page(runner, incident)


def check_its_page(runner, incident):
    victim, (kill,) = incident["victim"], incident["oom_kills"]
    status, body = runner.get(f"/incidents/{incident['id']}")
    page = sections(body.decode())
    assert status == 200
    assert page["verdict"].startswith("OOM kill Proven")
    assert f"pid {victim['pid']} Ended with SIGKILL" in page["verdict"]
    assert f"The kernel killed {kill['comm']} (pid {victim['pid']})" in page["memory"]
    assert f"limit {size(incident['memory']['limit_bytes'])}" in page["memory"]
    assert b'<line class="death"' in body
    assert f"victim pid {victim['pid']}" in page["processes"]
    assert f"Killed process {victim['pid']} " in page["evidence"]
    assert not re.search(r"\bNone\b", " ".join(page.values()))
    assert b"oom-kill:constraint=" in runner.get(f"/incidents/{incident['id']}/kernel.log")[1]
    assert incident["id"].encode() in runner.get(f"/?signature={incident['signature']}")[1]


def test_an_oom_kill_of_another_process_in_a_healthy_job_opens_nothing(runner):
    runner.watch()
    before = runner.kernel_victims()
    hog = "until test -e held; do sleep 0.3; done; choom -n 1000 tail /dev/zero; echo $? > hog"
    job = runner.job(GATED).start(f"({hog}) & {PLAN}", *LIMITED)
    job.wait_at_gate()
    assert runner.run(f"cd {job.folder}; until test -s hog; do sleep 0.3; done; cat hog").stdout == "137\n"
    job.open_gate()
    assert job.wait() == 0
    assert runner.kernel_victims()[-1:] != before[-1:]
    assert runner.new_incidents() == []
    assert (runner.rise("runs_total", outcome="ok"), runner.rise("incidents_total")) == (1, 0)
