"""An apply fails, and its errors are not seen, as when they are read only after its retry has begun."""

import pytest

from tests.support.replay import Replay
from tfcoroner.model.run_record import STDOUT
from tfcoroner.recording.failure_notes import remark_on
from tfcoroner.recording.keeping import detect_from_outline
from tfcoroner.settings import Settings

BEGUN = "Plan: 1 to add, 0 to change, 0 to destroy.\naws_vpc.a: Creating...\n"
REFUSED = "Error: creating EC2 VPC: api error VpcLimitExceeded: too many\n\n  with aws_vpc.a,\n"


@pytest.mark.parametrize(("printed", "unfinished"), [(BEGUN, ["aws_vpc.a"]), (BEGUN + REFUSED, [])])
def test_a_create_whose_answer_was_missed_may_exist(printed, unfinished):
    player = Replay()
    player.start(10, 100)
    [run] = player.tracker.runs.values()
    run.logs.expect_relayed((), every=[STDOUT])
    run.logs.take_relayed(STDOUT, printed.encode(), 101)
    player.end(10, 102, 1 << 8)
    [snapshot] = player.final_snapshots()

    _, found = detect_from_outline(snapshot, Settings())

    assert [one.address for one in found.aftermath.unfinished_creates] == unfinished
    notice = remark_on(found, {})
    assert (notice and notice.recovery.retry) == ("unsafe" if unfinished else None)
