"""Endings by a signal, of which the output does not tell."""

from signal import SIGKILL, SIGQUIT, SIGSEGV, SIGTERM

import pytest

from tests.support.replay import PROVIDER, Replay
from tfcoroner.model.events import Output, Signal
from tfcoroner.model.run_record import KERNEL_SIGNAL_CODE


@pytest.mark.parametrize(("status", "causes"), [(SIGTERM, ["interrupted"]), (0, [])])
def test_a_create_cut_off_by_sigterm_counts_though_core_claims_success(status, causes):
    player = Replay(without=())
    player.start(10, 100.0)
    player.start(11, 100.5, PROVIDER, parent=10)
    player.deliver(Output(101.0, 10, 1, b"local_file.a: Creating...\nInterrupt received.\n", 0))
    player.end(11, 102.0, status)
    player.deliver(
        Output(102.1, 10, 1, b"\nApply complete! Resources: 0 added, 0 changed, 0 destroyed.\n", 0)
    )
    player.end(10, 102.2, 0)
    verdicts = player.verdicts()
    assert [one.cause for one in verdicts] == causes
    assert all(one.recovery.counts.unfinished == 1 for one in verdicts)


def test_a_fault_that_go_recovered_from_hides_no_later_sender():
    player = Replay(without=())
    player.start(10, 100.0)
    player.deliver(Signal(101.0, 10, SIGSEGV, 1, 10, "terraform", 0))
    player.deliver(Signal(102.0, 10, SIGQUIT, 0, 7, "timeout", 0))
    player.end(10, 102.1, 2 << 8)
    [verdict] = player.verdicts()
    assert (verdict.cause, verdict.victim.signal, verdict.sender.comm) == ("killed", "SIGQUIT", "timeout")


@pytest.mark.parametrize("victims", [(11, 7, 10), (11, 7)], ids=["core is named", "core had gone"])
def test_a_group_kill_is_an_oom_kill_though_cores_dying_parent_signalled_it_first(victims):
    """`run` has core killed when it dies itself. The first victim is the largest, and the slowest to exit."""
    player, names = Replay(without=()), {7: "tfcoroner", 10: "terraform", 11: "terraform-provi"}
    player.start(10, 100.0, parent=7)
    player.start(11, 100.5, PROVIDER, parent=10)
    player.deliver(Signal(102.0, 11, SIGKILL, KERNEL_SIGNAL_CODE, 11, "terraform-provi", 0))
    player.deliver(Signal(102.1, 10, SIGKILL, 0, 7, "tfcoroner", 0))
    for order, pid in enumerate(victims):
        player.kernel_kill(pid, 102.2 + order / 100, names[pid])
    player.end(10, 102.6, SIGKILL)
    player.end(11, 102.8, SIGKILL)
    [verdict] = player.verdicts()
    assert (verdict.cause, verdict.certainty, verdict.victim.pid) == ("oom_kill", "proven", 11)
    assert [kill.pid for kill in verdict.oom_kills] == [pid for pid in victims if pid != 7]
