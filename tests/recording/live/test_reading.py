"""Lost runs among a bucket's incidents."""

import shutil
import time
from pathlib import Path
from unittest.mock import Mock

import pytest
from msgspec.structs import replace

from tests.support import incidents
from tests.support.daemon import unpack
from tests.support.live import SimulatedRunner, fall_silent, live_files
from tests.support.outlets import Receiver
from tfcoroner.model.incident import incident_id, rfc3339
from tfcoroner.outlets.delivery import live_bucket
from tfcoroner.outlets.delivery.bucket import Bucket
from tfcoroner.recording.fleet import FleetReader
from tfcoroner.recording.next_run import read_recovery
from tfcoroner.settings import Settings
from tfcoroner.store.query import Filters, NoSuchIncidentError

FIXTURE = Path(__file__).parents[2] / "fixtures" / "store" / "live-1"


def lose(bucket, seconds_ago, **about):
    runner = SimulatedRunner(seconds_ago, upload_url=bucket.as_uri())
    runner.start(**about)
    runner.pass_time(1)
    fall_silent(bucket)


def send_like(runner, lost, key=None, seconds_later=2, **fields):
    when = time.time() - 7200 + seconds_later
    sent = replace(lost, id=incident_id(when, key or lost.id[-6:]), time=rfc3339(when), final=True, **fields)
    Bucket(runner.settings).send(sent, incidents.attachments(sent))
    return sent


def test_pages_hold_lost_runs_and_sent_incidents_in_one_order(runner, bucket):
    for number in range(5):
        lose(bucket, 7200 - 100 * number)
    lost = runner.reader().page().incidents
    sent = [send_like(runner, lost[0], f"{n:06x}", 50 + 100 * n, cause="killed") for n in range(4)]
    for limit in 1, 2, 4, 20:
        seen, cursor = [], None
        while cursor or not seen:
            page = runner.reader().page(cursor=cursor, limit=limit)
            seen, cursor = seen + page.incidents, page.next
        assert [one.id for one in seen] == sorted((one.id for one in lost + sent), reverse=True)


def test_filters_and_ids_find_a_lost_run(runner, bucket):
    lose(bucket, 3 * 86_400, project="team/old")
    lose(bucket, 600)
    reader = runner.reader()
    new, old = reader.page().incidents

    def ids(**typed):
        return [one.id for one in reader.page(Filters.parse(typed)).incidents]

    assert ids(cause="runner_lost", since="1d") == [new.id]
    assert ids(until="1d") == ids(project="team/old") == [old.id]
    assert ids(signature=new.signature) == [new.id, old.id]
    assert ids(cause="panic") == ids(provider="core") == []
    assert [reader.get(typed).id for typed in (None, old.id, old.id[:8], old.id[:12])] == [
        new.id,
        *[old.id] * 3,
    ]
    assert b"Runner lost" in unpack(b"".join(reader.bundle_chunks(old.id)))["report.html"]
    with pytest.raises(NoSuchIncidentError, match="goes away"):
        reader.get("20269999T")


def test_the_real_incident_replaces_it_unless_the_run_went_on_after_that(runner, bucket):
    lose(bucket, 7200)
    (lost,) = runner.reader().page().incidents
    going_on = replace(lost.recovery, run_ended=False)
    send_like(runner, lost, cause="panic", recovery=going_on)
    assert [one.cause for one in runner.reader().page().incidents] == ["panic", "runner_lost"]
    send_like(runner, lost, seconds_later=9, cause="killed")
    assert "runner_lost" not in [one.cause for one in runner.reader().page().incidents]


def test_a_death_that_two_have_sent_is_listed_once_with_the_better_verdict(runner, bucket):
    lose(bucket, 7200)
    (lost,) = runner.reader().page().incidents
    send_like(runner, lost, cause="oom_kill")
    send_like(runner, lost, seconds_later=3, cause="killed")
    assert [one.cause for one in runner.reader().page().incidents] == ["oom_kill"]


def test_a_run_that_two_write_of_is_lost_once_and_ended_by_either(runner, bucket):
    daemon = SimulatedRunner(upload_url=bucket.as_uri())
    run = runner.start()
    daemon.start(key=run.record.key)
    runner.create(run, "aws_vpc.main", "vpc-1")
    runner.pass_time(1)
    daemon.pass_time(1)
    fall_silent(bucket)
    assert [one.recovery.counts.finished for one in runner.reader().page().incidents] == [1]
    runner.end(run)
    runner.pass_time(1)
    assert runner.reader().page().incidents == []


@pytest.mark.parametrize("runner_ahead", [-7200, 7200])
@pytest.mark.parametrize("reader_ahead", [-7200, 7200])
def test_only_the_buckets_clock_decides(bucket, monkeypatch, runner_ahead, reader_ahead):
    runner = SimulatedRunner(-runner_ahead, upload_url=bucket.as_uri())
    runner.start()
    runner.pass_time(1)
    monkeypatch.setattr(time, "time", lambda real=time.time: real() + reader_ahead)
    fall_silent(bucket, 50)
    assert runner.reader().page().incidents == []
    fall_silent(bucket, 11)
    assert len(runner.reader().page().incidents) == 1


def test_old_records_cost_a_reader_nothing(runner, bucket, monkeypatch):
    for days in 0.1, 30, 60, 90:
        lose(bucket, days * 86_400)
    reader = runner.reader()
    store = reader._live._store = Mock(wraps=reader._live._store)
    assert len(reader.page(Filters.parse({"since": "7d"})).incidents) == 1
    # This week's folder, the one before it, and the lost run's own.
    assert store.list.call_count == 3
    monkeypatch.setattr(live_bucket, "MAX_INDEX_KEYS", 2)
    page = runner.reader().page()
    assert (len(page.incidents), "--since goes further" in page.notices[0]) == (2, True)


def test_damage_is_said_and_spoils_no_other_run(runner, bucket):
    lose(bucket, 9000)
    live_files(bucket)[0].write_text('{"format": 2}')
    run = runner.start()
    for count in 1, 8, 1:
        for _ in range(count):
            runner.create(run, f"aws_vpc.a[{run.changes.listed_count}]", "vpc-1")
        runner.pass_time(1)
    max((bucket / "v1/live/records").rglob("*.json")).unlink()
    fall_silent(bucket)
    page = runner.reader().page()
    assert "missing or damaged" in page.incidents[0].recovery.gaps[0]
    assert page.notices == ["Live runs whose records are damaged, or of a later release, are left out: 1."]


def test_format_1_opens_whole(runner, bucket):
    shutil.copytree(FIXTURE, bucket, dirs_exist_ok=True)
    fall_silent(bucket)
    reader = runner.reader()
    page = reader.page()
    (incident,) = page.incidents
    recovery = read_recovery(incident, reader)
    assert (incident.cause, incident.run.directory, page.notices) == ("runner_lost", "net", [])
    assert [(one.address, one.status, bool(one.id), one.id_left_out) for one in recovery.changes] == [
        ("random_uuid.a", "finished", False, True),
        ("time_sleep.first", "finished", True, False),
        ("time_sleep.wait", "unfinished", False, False),
    ]
    assert incident.lock_holder
    assert incident.memory.peak_bytes


def test_a_reader_who_may_not_see_live_records_still_gets_the_incidents(tmp_path):
    (tmp_path / "keys").write_text("AWS_ACCESS_KEY_ID=testing\nAWS_SECRET_ACCESS_KEY=testing\n")
    with Receiver() as server:
        server.answer = lambda request: 403 if "live" in request.path else (200, {}, b"<ListBucketResult/>")
        keys = str(tmp_path / "keys")
        settings = Settings(
            upload_url="s3://fleet", upload_endpoint=server.origin, upload_credentials_file=keys
        )
        page = FleetReader(settings).page()
    assert "Lost runs are left out" in page.notices[0]


@pytest.mark.full
def test_a_real_server_gives_its_own_time(s3, monkeypatch):
    runner = SimulatedRunner(**s3.settings("clock"))
    runner.start()
    runner.pass_time(1)
    monkeypatch.setattr(time, "time", lambda real=time.time: real() + 7200)
    (run,) = runner.reader().open_runs(Filters())
    assert run.silent_seconds < 3600


@pytest.mark.parametrize(
    ("sound", "damaged"),
    [
        ('"time_sleep.wait":"create"', '"time_sleep.wait":"crea|e"'),
        ('"unlisted":0', '"unlisted":-1'),
        ('"earliest":"2026-12', '"earliest":"2026-13'),
    ],
)
def test_a_record_that_is_json_but_makes_no_sense_is_damaged(runner, bucket, sound, damaged):
    shutil.copytree(FIXTURE, bucket, dirs_exist_ok=True)
    newest = min((bucket / "v1/live/records").rglob("*.json"))
    newest.write_text(newest.read_text().replace(sound, damaged))
    fall_silent(bucket)
    page = runner.reader().page()
    assert (page.incidents, len(page.notices)) == ([], 1)
