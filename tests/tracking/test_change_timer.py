"""A run keeps the times of its unfinished and its slowest changes, within a limit."""

from tfcoroner.model.run_record import STDOUT
from tfcoroner.model.trace import MAX_CHANGE_SPANS, TimedChange
from tfcoroner.tracking.change_timer import MAX_CHARACTERS, ChangeTimer
from tfcoroner.tracking.changes import RunChanges
from tfcoroner.tracking.output import RunOutput


def followed():
    output = RunOutput()
    return output, RunChanges(output, ChangeTimer(None))


def create(output, address, began, ended=None):
    output.feed(STDOUT, f"{address}: Creating...\n".encode(), began)
    if ended:
        output.feed(STDOUT, f"{address}: Creation complete after 1s [id=x]\n".encode(), ended)


def test_past_the_limit_the_unfinished_and_the_slowest_are_kept():
    output, changes = followed()
    create(output, "a_b.slow", 1.0, 90.0)
    for number in range(MAX_CHANGE_SPANS + 5):
        create(output, f"a_b.quick[{number}]", 100.0, 101.0)
    create(output, "a_b.open", 200.0)
    times = changes.times()
    assert times.changes[:2] == [
        TimedChange("a_b.open", "create", 200.0, None),
        TimedChange("a_b.slow", "create", 1.0, 90.0),
    ]
    assert (len(times.changes), times.left_out, times.is_whole) == (MAX_CHANGE_SPANS, 7, True)


def test_long_addresses_are_bounded_too():
    output, changes = followed()
    for number in range(400):
        create(output, f'a_b.c["{number:02000}"]', 1.0, 2.0)
    times = changes.times()
    assert MAX_CHARACTERS / 2 < sum(len(one.address) for one in times.changes) <= MAX_CHARACTERS
    assert len(times.changes) + times.left_out == 400


def test_a_gap_is_admitted_and_mixed_output_gives_no_changes():
    output, changes = followed()
    create(output, "a_b.c", 1.0)
    output.gap(STDOUT, 2.0)
    assert not changes.times().is_whole
    output.is_mixed = True
    assert (changes.times().changes, changes.times().left_out) == ([], 1)
