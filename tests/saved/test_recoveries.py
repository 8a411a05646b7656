"""A job's log completes its incident."""

import pytest

from tfcoroner.cli.own_secrets import own_redactor
from tfcoroner.errors import UserError
from tfcoroner.model.recovery import ChangeCounts, FullRecovery, ResourceChange
from tfcoroner.saved.recoveries import RunRecovery, with_logs


def created(name, resource_id=None):
    address, left_out = f"aws_vpc.{name}", resource_id is None
    return ResourceChange(
        address=address, action="create", status="finished", id=resource_id, id_left_out=left_out
    )


def run(*changes, gaps=()):
    counts = ChangeCounts(finished=len(changes))
    recovery = FullRecovery(retry="unsafe", changes=list(changes), counts=counts, gaps=list(gaps))
    return RunRecovery(recovery=recovery, tool=None, version=None, printed=list(changes))


def joined(incident, *logged):
    recovery = with_logs(incident, logged, own_redactor([])).recovery
    assert recovery.counts.total == len(recovery.changes)
    return [change.id for change in recovery.changes]


def test_it_gives_the_ids_that_were_left_out():
    assert joined(run(created("a")), run(created("a", "vpc-1"), created("b", "vpc-2"))) == ["vpc-1"]


def test_it_gives_the_changes_that_were_not_seen():
    incident = run(created("b", "vpc-2"), gaps=["The start was not seen."])
    assert joined(incident, run(created("a", "vpc-1"), created("b", "vpc-2"))) == ["vpc-2", "vpc-1"]


def test_runs_that_disagree_give_no_id():
    assert joined(run(created("a")), run(created("a", "vpc-1")), run(created("a", "vpc-2"))) == [None]


def test_the_log_of_another_run_is_refused():
    with pytest.raises(UserError, match="not that incident's"):
        joined(run(created("a", "vpc-1")), run(created("a", "vpc-9")))
