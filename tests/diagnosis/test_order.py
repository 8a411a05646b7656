"""The order of a run's lines tells a cause from its effect."""

import pytest

from tests.support.diagnosis import diagnose

PLUGIN = (
    ".terraform/providers/registry.terraform.io/acme/kiln/2.0.1/linux_amd64/terraform-provider-kiln_v2.0.1"
)
BUSY = "kiln_pot.a: Creating...\n"
LOST = BUSY + "\nError: Plugin did not respond\n\n  with kiln_pot.a,\n\n"
CANCELLED = "##[error]The operation was canceled.\n"
KILLED = "job.sh: line 3:    41 Killed       tofu apply\n"
STARTED = f"[DEBUG] provider: plugin started: path={PLUGIN} pid=40"
STOP = "[WARN]  terraform: Stop called, initiating interrupt sequence"
LOST_CALL = (
    '[ERROR] plugin.(*GRPCProvider).ApplyResourceChange: error="rpc error: code = Unavailable desc = EOF"'
)
FORCED_END = "[WARN]  provider: plugin failed to exit gracefully"
STACK = """

goroutine 7 [select]:
github.com/acme/terraform-provider-kiln/internal.waitForPot(0xc000120000)
\t/src/internal/pot.go:41 +0x1d
github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema.(*GRPCProviderServer).ApplyResourceChange(0x1)
\t/src/grpc_provider.go:900 +0x1d
"""


def exited(signal):
    return f'[ERROR] provider: plugin process exited: plugin={PLUGIN} id=40 error="signal: {signal}"'


def tf_log(*records):
    return "".join(f"2026-01-05T09:00:00.000Z {record}\n" for record in records)


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (tf_log(STARTED, STOP, LOST_CALL), "interrupted"),
        (tf_log(STARTED, STOP, exited("killed"), LOST_CALL), "interrupted"),
        (tf_log(STARTED, exited("terminated"), LOST_CALL, STOP), "interrupted"),
        (tf_log(STARTED, exited("killed"), LOST_CALL, STOP), "killed"),
        (LOST + CANCELLED, "interrupted"),
        (LOST + "Error: Terraform exited with code 1.\n" + CANCELLED, "vanished"),
    ],
)
def test_a_provider_that_ends_after_a_cancel_did_not_die(log, cause):
    assert diagnose(log).cause == cause


def test_core_kills_a_provider_whose_handshake_never_comes():
    verdict = diagnose(tf_log(STARTED, exited("killed"), FORCED_END))
    assert (verdict.cause, verdict.victim.provider, len(verdict.evidence)) == ("start_failure", "kiln", 1)
    assert diagnose(tf_log(STARTED, FORCED_END, exited("killed"))).cause == "none"
    assert diagnose(tf_log(STARTED, exited("killed"), LOST_CALL, FORCED_END)).cause == "killed"


def test_a_kill_follows_from_a_cancel_only_if_the_cancel_came_first():
    assert "had been cancelled" in diagnose(BUSY + "Interrupt received.\n" + KILLED).summary
    assert "had been cancelled" not in diagnose(BUSY + KILLED + CANCELLED).summary


@pytest.mark.parametrize(
    "log",
    [
        f"SIGQUIT: quit\nPC=0x46d3a1 m=0 sigcode=0{STACK}*** Test killed with quit: ran too long (11m0s).\n",
        f"=== RUN   TestAccPot\npanic: test timed out after 10m0s{STACK}FAIL\tkiln\t600.1s\n",
    ],
)
def test_the_stacks_at_a_tests_time_limit_show_a_hang(log):
    verdict = diagnose(log)
    assert (verdict.cause, verdict.panic) == ("interrupted", None)
    assert "hung" in verdict.summary
    assert "go test -timeout" in verdict.advice[0]


def test_a_real_panic_before_a_time_limit_is_still_a_crash():
    assert diagnose(f"panic: the pot is nil{STACK}Build timed out\n").cause == "panic"
