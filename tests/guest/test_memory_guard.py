import pytest

from tests.support.guest_hogs import APPLY_PLAN, GUARDED, HOGS, Planned
from tests.support.guest_runner import LIMIT_BYTES, LIMITED

pytestmark = pytest.mark.guest

# This sets memory.oom.group.
AS_IN_A_POD = (*LIMITED, "OOMPolicy=kill")


def test_the_state_is_saved_where_the_kernel_would_kill_the_whole_job(runner):
    runner.watch()
    planned = Planned(runner.guest, HOGS["provider, slow"], runner.job)
    job = planned.job
    outcome = planned.try_once(
        lambda: (job.start(f"{GUARDED} {APPLY_PLAN}", *AS_IN_A_POD).wait(), job.output().decode())
    )

    assert (outcome.status, outcome.has_every_change, outcome.is_locked) == (1, True, False), outcome.output
    assert outcome.has_the_guards_verdict, outcome.output
    incident = runner.only_incident()
    [kill] = incident["oom_kills"]
    assert (incident["cause"], incident["victim"]["provider"]) == ("oom_kill", "local")
    assert (kill["killer"], kill["limit_bytes"]) == ("tfcoroner", LIMIT_BYTES)
