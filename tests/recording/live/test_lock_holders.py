"""Whose lock a run is told that it has met, when the bucket knows of runs that began together."""

import socket
import time

import pytest

from tests.support.live import SimulatedRunner, fall_silent
from tfcoroner.model.next_run import LockMet, Obstacle
from tfcoroner.recording.next_run import earlier_deaths


def told(bucket, lost, living):
    """Returns the notice, its steps as text, and the IDs of the lost runs."""
    began = time.monotonic() - 600
    for count in lost, living:
        fall_silent(bucket)
        runner = SimulatedRunner(upload_url=bucket.as_uri())
        runner.now = began
        for _ in range(count):
            runner.start()
        runner.pass_time(2)
    created = began + time.time() - time.monotonic()
    lock = LockMet(who=f"runner@{socket.gethostname()}", created=created, id="the-lock")
    obstacle = Obstacle(cause="state_lock", project="team/infra", directory="net", lock=lock)
    [notice] = earlier_deaths(obstacle, runner.reader())
    steps = " ".join(" ".join([step.text, *step.arguments]) for step in notice.recovery.steps)
    return notice, steps, [one.id for one in runner.reader().page().incidents]


def test_one_lost_run_is_named(bucket):
    notice, steps, [lost] = told(bucket, lost=1, living=0)
    assert (notice.incident, "force-unlock the-lock" in steps) == (lost, True)


@pytest.mark.parametrize("living", [1, 2])
def test_the_lock_of_living_runs_is_left_alone(bucket, living):
    notice, steps, _ = told(bucket, lost=0, living=living)
    assert (notice.recovery.retry, steps.count("The job is")) == ("unknown", living)
    assert "force-unlock" not in steps


@pytest.mark.parametrize(("lost", "living"), [(1, 1), (2, 0)])
def test_no_run_is_chosen_from_several(bucket, lost, living):
    notice, steps, ids = told(bucket, lost, living)
    assert (notice.incident, notice.recovery.retry, len(ids)) == (None, "unsafe", lost)
    assert "fits 2 runs" in notice.summary
    assert all(one in steps for one in ids)
    assert steps.count("is still heard from") == living
    assert steps.index("leave the lock alone") < steps.index("force-unlock") < steps.index("recover --remote")
