"""With no TF_LOG and no change to the job, an incident has the output, the trace and the sender."""

import pytest

from tests.support import toolchain
from tests.support.guest_runner import GATED, LIMITED, PLAN, PROVIDER_HOG, PYTHON
from tests.support.workspace import PROVIDER_PANIC, SLOW_CALL
from tfcoroner.logs.outline.outliner import outline

pytestmark = pytest.mark.guest

# Without output processing, a terminal's reader gets the very bytes that were written.
THROUGH = {"pipe": "%s", "terminal": "script --quiet --return --command 'stty -opost; %s' /dev/null"}
TOFU_APPLY = "tofu apply -auto-approve -no-color"
APPLY = "terraform apply -auto-approve -no-color"
TAP = """
import base64, json, os, select
from tfcoroner.sources.ebpf import EbpfSource
source = EbpfSource()
open("ready", "w").close()
events, over = [], False
while not over:
    over = os.path.exists("status")
    select.select([source], [], [], 0.5)
    events += [event for event in source.read() if hasattr(event, "data")]
core = next(event.pid for event in events if event.fd == 1)
assert not any(event.lost_before for event in events)
open("tapped.part", "wb").write(b"".join(event.data for event in events if event.pid == core))
os.rename("tapped.part", "tapped")
"""


def outlined(output):
    return "".join(outline([output.decode()])).encode()


def missing(incident):
    return {item["what"] for item in incident["missing"]}


def kill_provider_in_its_call(runner, job):
    """Returns the pids of the provider and of the shell that killed it."""
    runner.run(f"until grep -q 'Still creating' {job.folder}/output; do sleep 0.3; done", 600)
    provider = job.pid("terraform-provi")
    return provider, int(runner.run(f"kill -9 {provider}; echo $$").stdout)


@pytest.mark.parametrize("through", THROUGH)
def test_a_panic_under_opentofu_gives_its_trace_and_the_exact_output(runner, through):
    runner.watch()
    job = runner.job(PROVIDER_PANIC, toolchain.opentofu())
    # A second reader of the same kind shows the bytes as they are before redaction.
    runner.guest.write(f"{job.folder}/tap.py", TAP)
    runner.run(
        f"cd {job.folder}; {PYTHON} tap.py &> tap.log &\nuntil test -e ready; do kill -0 $!; sleep 0.3; done"
    )
    assert job.start(THROUGH[through] % TOFU_APPLY).wait() == 1

    incident, output = runner.only_incident(), job.output()
    assert b"Plugin did not respond" in output or b"Request cancelled" in output
    assert b"goroutine" not in output
    assert (incident["cause"], incident["victim"]["provider"]) == ("panic", "random")
    assert "invalid argument to Intn" in incident["panic"]["message"]
    assert incident["panic"]["frame"]["file"].endswith("resource_integer.go")
    assert incident["in_flight"] == [
        {"rpc": "ApplyResourceChange", "type": "random_integer", "address": "random_integer.a"}
    ]
    logs = {name: content for name, content in runner.bundle(incident).items() if name.startswith("logs/")}
    assert logs["logs/output.log"] == outlined(output)
    assert b"(*integerResource).Create" in logs["logs/provider-trace.log"]
    tapped = runner.run(
        f"cd {job.folder}; until test -e tapped -o -s tap.log; do sleep 0.3; done; cat tapped"
    )
    assert tapped.data == output


@pytest.mark.parametrize("through", THROUGH)
def test_kill_9_names_the_shell_and_the_call(runner, through):
    runner.watch()
    job = runner.job(SLOW_CALL % 600).start(THROUGH[through] % APPLY)
    provider, shell = kill_provider_in_its_call(runner, job)
    assert job.wait() == 1

    incident = runner.only_incident()
    assert (incident["cause"], incident["victim"]["pid"], incident["oom_kills"]) == ("killed", provider, [])
    assert incident["sender"] == {"pid": shell, "comm": "bash", "uid": 0}
    assert incident["in_flight"] == [
        {"rpc": "ApplyResourceChange", "type": "time_sleep", "address": "time_sleep.wait"}
    ]
    assert [hazard["kind"] for hazard in incident["hazards"]] == ["unrecorded_resource"]
    assert incident["missing"] == []
    assert runner.bundle(incident)["logs/output.log"] == outlined(job.output())


def test_state_that_goes_through_a_pipe_is_never_kept(runner):
    runner.watch()
    job = runner.job("")
    value = "only-in-the-state-" * 20000
    state = (
        f'{{"version":4,"serial":1,"lineage":"a","outputs":{{"a":{{"value":"{value}","type":"string"}}}}}}'
    )
    runner.guest.write(f"{job.folder}/terraform.tfstate", state)
    job.start("terraform state pull | { head -c 1000; touch stuck; sleep 600; }")
    runner.run(f"until test -e {job.folder}/stuck; do sleep 0.3; done; ", 600)
    runner.run(f"kill -9 {job.pid('terraform')}")

    incident = runner.only_incident()
    assert b"only-in-the-state" in job.output()
    assert "stdout" in missing(incident)
    assert not any(b"only-in-the-state" in content for content in runner.bundle(incident).values())
    assert runner.run("grep -r only-in-the-state /var/lib/tfcoroner", check=False).status == 1


def test_without_ebpf_a_kill_is_still_true_and_misses_nothing_that_was_turned_off(runner):
    runner.watch("ebpf")
    job = runner.job(GATED).start(PLAN)
    _, provider = job.wait_at_gate()
    runner.run(f"kill -9 {provider}")
    incident = runner.only_incident()
    assert (incident["cause"], incident["victim"]["pid"], incident["sender"]) == ("killed", provider, None)
    assert missing(incident) == {"output"}


def test_without_ebpf_a_panic_under_opentofu_is_not_guessed(runner):
    runner.watch("ebpf")
    runner.job(PROVIDER_PANIC, toolchain.opentofu()).start(TOFU_APPLY)
    incident = runner.only_incident()
    assert (incident["cause"], incident["victim"]["exit_code"], incident["panic"]) == ("vanished", 2, None)
    assert {"output", "trace"} <= missing(incident)


@pytest.mark.full
def test_without_ebpf_an_oom_kill_is_still_proven(runner):
    runner.watch("ebpf")
    runner.job(PROVIDER_HOG).start(PLAN, *LIMITED)
    incident = runner.only_incident()
    assert (incident["cause"], incident["certainty"]) == ("oom_kill", "proven")
    assert incident["victim"]["pid"] == runner.kernel_victims()[-1]
    assert "output" in missing(incident)
