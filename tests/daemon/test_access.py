"""Which ties let a caller see an incident, and which only leave a doubt."""

import time

import pytest
from msgspec.structs import replace

from tfcoroner.host.procfs import Stat
from tfcoroner.model.run_record import Ancestor
from tfcoroner.recording.access import RECENT_SECONDS, Caller, JobIdentity, Match

PLACE = {"uid": 1000, "container": None, "mounts": "mnt:[1]"}
NAMED = {"job_instance": "seven"}
WORKER = [Ancestor(pid=5, start_ticks=5, parent_pid=1, comm="Runner.Worker", in_job=True)]


@pytest.mark.parametrize(
    ("run", "asker", "tree", "match"),
    [
        (NAMED, NAMED, None, Match.SAME_JOB),
        (NAMED, {"job_instance": "eight"}, "/work/a", Match.ANOTHER_JOB),
        (NAMED, NAMED | {"uid": 0}, "/work/a", Match.OUT_OF_REACH),
        (NAMED, NAMED | {"container": "new", "has_own_container": True}, "/work/a", Match.OUT_OF_REACH),
        (NAMED, NAMED | {"mounts": "mnt:[2]"}, "/work/a", Match.OUT_OF_REACH),
        (NAMED | {"mounts": None}, NAMED | {"mounts": None}, "/work/a", Match.OUT_OF_REACH),
        (NAMED | {"was_run_again": True}, NAMED, None, Match.SAME_JOB),
        (NAMED | {"was_run_again": True, "instance_recurs": True}, NAMED, "/work/a", Match.ANOTHER_JOB),
        (
            NAMED | {"ancestors": WORKER},
            NAMED | {"lineage": [Stat(6, 6, "Runner.Worker", 1)]},
            "/work/a",
            Match.ANOTHER_JOB,
        ),
        ({}, {}, "/work/a", Match.SAME_TREE),
        ({}, NAMED, "/work/a", Match.SAME_TREE),
        ({}, {}, "/work/a/pro", Match.UNPLACED),
        ({}, {}, None, Match.UNPLACED),
        ({}, {"uid": 1001}, "/work/a", Match.UNPLACED),
        ({"container": "of docker run"}, NAMED, "/work/a", Match.UNPLACED),
        ({"container": "runner"}, {"container": "runner"}, "/work/b", Match.UNPLACED),
        ({"container": "job"}, {"container": "job", "has_own_container": True}, None, Match.SAME_JOB),
        ({"was_run_again": True}, {}, "/work/a", Match.ANOTHER_JOB),
        ({"died": -RECENT_SECONDS}, {}, "/work/a", Match.ANOTHER_JOB),
    ],
)
def test_a_match(run, asker, tree, match):
    ticket = JobIdentity(
        **PLACE,
        ancestors=[],
        job_instance=None,
        instance_recurs=False,
        folder="/work/a/prod",
        command="apply",
        died=time.monotonic(),
        job="",
    )
    caller = Caller(**PLACE, lineage=[], has_own_container=False, job_instance=None)
    assert replace(ticket, **run).match(replace(caller, **asker), tree) is match
