"""What a run writes while it lives, on a clock that the test turns."""

import random
import threading

import pytest

from tests.support.live import JOB_URL, SimulatedRunner, fall_silent, live_files, live_records
from tfcoroner.model.live_record import MAX_CHAIN
from tfcoroner.outlets.delivery.failure import DeliveryError
from tfcoroner.outlets.delivery.object_store import Location
from tfcoroner.recording.live.copies import LocalCopies
from tfcoroner.recording.live.restart import take_up
from tfcoroner.recording.next_run import read_recovery


class Network:
    """While it is down, each request fails, and those that `arrives` picks are stored all the same."""

    def __init__(self):
        self.is_down, self.arrives, self.requests = False, lambda: False, 0


@pytest.fixture
def network(monkeypatch):
    network, create = Network(), Location.create_one

    def through_it(location, key, content):
        network.requests += 1
        if not network.is_down or network.arrives():
            create(location, key, content)
        if network.is_down:
            raise DeliveryError("It did not answer.")

    monkeypatch.setattr(Location, "create_one", through_it)
    return network


def lost(runner, bucket):
    fall_silent(bucket)
    reader = runner.reader()
    return [(one, read_recovery(one, reader)) for one in reader.page(limit=1000).incidents]


def test_a_silent_run_is_lost_and_its_end_withdraws_that(runner, bucket):
    run = runner.start()
    runner.create(run, "aws_vpc.main", "vpc-1")
    runner.say(run, "aws_subnet.a: Creating...")
    runner.pass_time(2)
    assert runner.reader().page().incidents == []

    [(incident, recovery)] = lost(runner, bucket)
    assert (incident.cause, incident.certainty, incident.run.ci.url) == ("runner_lost", "inferred", JOB_URL)
    assert [(one.address, one.status, one.id) for one in recovery.changes] == [
        ("aws_vpc.main", "finished", "vpc-1"),
        ("aws_subnet.a", "unfinished", None),
    ]
    assert recovery.steps[0].text.startswith("See that the job is over")
    assert "last second may be missing" in recovery.gaps[0]
    assert recovery.retry == "unsafe"

    runner.end(run)
    runner.pass_time(1)
    assert lost(runner, bucket) == []


@pytest.mark.parametrize(
    ("command", "is_recorded"),
    [
        *((command, True) for command in ("plan", "destroy", "state rm a.b", "init -migrate-state")),
        *((command, False) for command in ("init", "validate", "output", "state list", "show")),
    ],
)
def test_only_commands_that_can_hold_a_lock_are_recorded(runner, bucket, command, is_recorded):
    runner.start(command)
    runner.pass_time(2)
    assert bool(live_files(bucket)) == is_recorded


def test_a_lost_plan_is_never_called_safe(runner, bucket):
    runner.start("plan", "-lock=false")
    runner.pass_time(1)
    [(_, recovery)] = lost(runner, bucket)
    assert (recovery.retry, len(recovery.steps), recovery.gaps) == ("unknown", 1, [])


def test_a_run_on_a_server_is_left_alone(runner, bucket):
    run = runner.start()
    runner.say(run, "Running apply in HCP Terraform. Output will stream here. Pressing Ctrl-C")
    runner.create(run, "aws_vpc.main", "vpc-1")
    runner.pass_time(1)
    [(_, recovery)] = lost(runner, bucket)
    assert (recovery.changes, [step.program for step in recovery.steps]) == ([], [None, None])


def test_each_change_is_sent_within_a_second_and_no_faster(runner, bucket):
    run = runner.start()
    for number in range(40):
        runner.create(run, f"aws_vpc.a[{number}]", f"vpc-{number}")
        runner.pass_time(0.25, step=0.25)
        sent = {one["id"] for record in live_records(bucket) for one in record["changes"]["finished"]}
        assert sent >= {f"vpc-{earlier}" for earlier in range(number - 3)}
    assert len(live_files(bucket)) == 10


def test_an_hour_with_no_change_costs_only_heartbeats(runner, network):
    run = runner.start()
    runner.say(run, "aws_db_instance.a: Creating...")
    for _ in range(360):
        runner.say(run, "aws_db_instance.a: Still creating... [10s elapsed]", "data.aws_ami.a: Reading...")
        runner.pass_time(10)
    runner.end(run)
    runner.pass_time(1)
    assert network.requests == 241


def test_a_long_run_is_one_incident_with_all_its_changes(bucket):
    runner = SimulatedRunner(seconds_ago=20_000, upload_url=bucket.as_uri(), heartbeat_seconds=300)
    run = runner.start()
    for number in range(30):
        runner.create(run, f"aws_vpc.a[{number}]", f"vpc-{number}")
        runner.pass_time(300, step=100)
    [(_, recovery)] = lost(runner, bucket)
    assert [one.id for one in recovery.changes] == [f"vpc-{number}" for number in range(30)]


@pytest.mark.parametrize("seed", range(3))
def test_the_list_is_whole_and_quick_to_read_whichever_requests_fail(runner, bucket, network, seed):
    chance, run, made = random.Random(seed), runner.start(), []
    network.arrives = lambda: chance.random() < 0.5
    for _ in range(150):
        for _ in range(chance.choice([0, 1, 1, 5])):
            made.append(f"vpc-{len(made)}")
            runner.create(run, f"aws_vpc.a[{len(made)}]", made[-1])
        network.is_down = chance.random() < 0.2
        runner.pass_time(1)
    network.is_down = False
    runner.pass_time(16)
    [(_, recovery)] = lost(runner, bucket)
    assert ([one.id for one in recovery.changes], len(recovery.gaps)) == (made, 1)
    follows = {record["sequence"]: record["follows"] for record in live_records(bucket)}
    chain = [max(follows)]
    while follows[chain[-1]] is not None:
        chain.append(follows[chain[-1]])
    assert len(chain) <= len(made).bit_length() + 1 < MAX_CHAIN


def test_what_was_saved_comes_off_the_list(runner, bucket):
    run = runner.start()
    runner.pass_time(1)
    runner.create(run, "aws_vpc.main", "vpc-1")
    runner.pass_time(1)
    runner.say(run, "Apply complete! Resources: 1 added, 0 changed, 0 destroyed.")
    runner.pass_time(1)
    assert lost(runner, bucket)[0][1].changes == []


@pytest.mark.parametrize("ends_meanwhile", [False, True])
def test_a_run_that_outlives_a_ten_minute_outage_is_not_left_as_lost(runner, bucket, network, ends_meanwhile):
    run = runner.start()
    runner.pass_time(5)
    network.is_down, before = True, network.requests
    for number in range(600):
        runner.create(run, f"aws_vpc.a[{number}]", f"vpc-{number}")
        runner.pass_time(1)
    assert network.requests - before < 50
    assert len(lost(runner, bucket)) == 1
    if ends_meanwhile:
        runner.end(run)
    network.is_down = False
    runner.pass_time(15)
    assert runner.reader().page().incidents == []
    if not ends_meanwhile:
        assert len(lost(runner, bucket)[0][1].changes) == 600
        runner.end(run)
        runner.pass_time(1)
    assert lost(runner, bucket) == []
    assert not runner.publisher.has_unsent_ends()


def test_a_bucket_that_hangs_holds_up_no_step_and_gets_one_request_for_each_run(runner, monkeypatch):
    requests, arrived, released = [], threading.Event(), threading.Event()
    monkeypatch.setattr(
        Location, "create_one", lambda *key: (requests.append(key), arrived.set(), released.wait())
    )
    runner.start()
    for second in range(1, 100):
        runner.publisher.step(runner.now + second)
    assert arrived.wait(60)
    assert len(requests) == 1
    released.set()
    runner.pass_time(1)


def test_the_end_waits_for_the_incident(runner, bucket):
    run = runner.start()
    runner.pass_time(1)
    runner.awaited.add(run.record.key)
    runner.end(run)
    runner.pass_time(60)
    assert len(lost(runner, bucket)) == 1
    runner.awaited.clear()
    runner.pass_time(1)
    assert lost(runner, bucket) == []


def test_no_secret_is_written(runner, bucket):
    secret = "planted-in-the-environment"
    run = runner.start(
        "apply", "-var", "password=planted-in-a-flag", f"-target={secret}", secrets={secret: "KEY"}
    )
    runner.say(
        run, f'  # aws_vpc.a["{secret}"] will be created', "Plan: 1 to add, 0 to change, 0 to destroy."
    )
    runner.create(run, "random_string.a", "planted-as-an-id")
    runner.create(run, f'aws_vpc.a["{secret}"]', f"vpc-{secret}")
    runner.say(run, "random_pet.b: Destroying... [id=planted-as-an-old-id]", "planted in the output")
    runner.pass_time(20)
    written = "".join(path.read_text() for path in live_files(bucket))
    assert "random_pet.b" in written
    assert "planted" not in written


def test_a_restarted_daemon_keeps_the_changes_and_closes_what_was_left_open(tmp_path, bucket):
    copies = LocalCopies(tmp_path)
    first = SimulatedRunner(upload_url=bucket.as_uri(), copies=copies)
    going, _ended_meanwhile = first.start(), first.start("plan")
    for number in range(20):
        first.create(going, f"aws_vpc.a[{number}]", f"vpc-{number}")
        first.pass_time(1)

    second = SimulatedRunner(seconds_ago=7000, upload_url=bucket.as_uri(), copies=copies)
    again = second.start(key=going.record.key)
    take_up(copies, second.publisher, second.runs, [], [])
    second.pass_time(2)
    [(_, recovery)] = lost(second, bucket)
    assert [one.id for one in recovery.changes] == [f"vpc-{number}" for number in range(20)]
    second.end(again)
    second.pass_time(1)
    assert (lost(second, bucket), list((tmp_path / "live").iterdir())) == ([], [])
