"""Runs of an ordinary user that write to one output at once."""

import json
import subprocess

import pytest

from tests.support.users import hand_over
from tests.support.workspace import PROVIDER_PANIC, SLOW_CALL, Workspace

SCRIPT = 'for name in a b c d; do "$0" -chdir=$name apply -auto-approve -no-color & done; wait; exit 1'
AFTER_A_WAIT = SLOW_CALL + PROVIDER_PANIC.replace("min =", "depends_on = [time_sleep.wait]\n  min =")
HEALTHY = SLOW_CALL % 3 + 'resource "random_id" "a" { byte_length = 4 }\n'
FAILING = SLOW_CALL % 1 + 'resource "time_sleep" "b" { create_duration = time_sleep.wait.id }\n'


def run_four(job, configs, *options, script=SCRIPT):
    """Returns the incidents, and the outcomes in the history by folder."""
    workspace = job.workspace("", init=False)
    for name in "abcd":
        Workspace(job.path / name, configs.get(name, HEALTHY))
    hand_over(workspace, job.user)
    job.start("sh", "-c", script, workspace.tool, options=("--without", "proc-events", *options))
    assert job.wait().returncode == 1

    def listed(command, key):
        arguments = [job.program, command, "--json", *job.options]
        return json.loads(subprocess.check_output(arguments, env=workspace.env, **job.user))[key]

    return listed("list", "incidents"), listed("runs", "runs")


def test_one_panic_among_four_runs_is_one_incident(job):
    [incident], runs = run_four(job, {"c": AFTER_A_WAIT % 1})
    assert (incident["cause"], incident["victim"]["provider"]) == ("panic", "random")
    assert incident["run"]["directory"] == str(job.path / "c")
    assert sorted(run["outcome"] for run in runs) == ["crashed", "unknown", "unknown", "unknown"]


@pytest.mark.full
@pytest.mark.parametrize(("output", "options"), [(" 2>&1 | cat", ["--no-tf-log"]), (" >log 2>&1", [])])
def test_two_panics_and_a_failure_are_two_incidents(job, options, output):
    configs = {"a": AFTER_A_WAIT % 4, "b": SLOW_CALL % 16, "c": AFTER_A_WAIT % 12, "d": FAILING}
    script = f"{{ {SCRIPT.removesuffix('exit 1')} }}{output}; exit 1"
    incidents, _ = run_four(job, configs, *options, script=script)
    found = sorted((one["cause"], one["run"]["directory"]) for one in incidents)
    assert found == [("panic", str(job.path / name)) for name in "ac"]
