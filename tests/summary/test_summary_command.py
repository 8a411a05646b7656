"""`summary` and `show` on a bucket, and the same summary from one machine's command, API and page."""

import json
import re
import time

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from tests.support.fleets import NEW, NOW, OLD, Fleet
from tests.support.live import SimulatedRunner, fall_silent
from tests.support.pages import sections
from tests.support.past_runs import DAY
from tests.support.serving import serving
from tfcoroner.cli import main
from tfcoroner.model.incident import History, rfc3339
from tfcoroner.outlets.delivery.bucket import BucketReader
from tfcoroner.outlets.delivery.run_bucket import RunBucket, RunBucketReader
from tfcoroner.recording import fleet_summary as reading
from tfcoroner.store.summary import summary_filters

HOSTILE = "<script>alert(1)</script>\x1b[2J\n::error::x"


@pytest.fixture
def fleet():
    """The upgrade was three days ago, and every run has died since."""
    made = Fleet()
    for number in range(30):
        made.run(6 - number / 10, module=number % 3)
    for number in range(9):
        made.run(2.9 - number / 4, "panic", aws=NEW, module=number % 3, host=f"runner-{number % 3}")
    return made


def cli(folder, *arguments, status=0):
    place = {"TFCORONER_UPLOAD_URL": folder.as_uri(), "TFCORONER_STATE_DIR": str(folder)}
    result = CliRunner().invoke(main, arguments, env={"TFCORONER_CONFIG": "/dev/null", **place})
    assert result.exit_code == status, result.output
    return result


def answer(folder, *arguments):
    return json.loads(cli(folder, *arguments, "--json").stdout)


def test_one_screen_names_the_fault_and_the_version_to_pin(tmp_path, fleet):
    fleet.send_to(tmp_path)
    result = cli(tmp_path, "summary", "--remote")
    text = " ".join(result.stdout.split())
    assert "9 deaths in 39 runs, and 9 min lost" in text
    assert f"panic {fleet.incidents[0].signature} (new): 9 deaths on 3 hosts in 3 root modules" in text
    assert f"It began with aws {NEW}: 9 of 9 runs died of it, against 0 of 30 with {OLD}." in text
    assert f'pin version = "{OLD}"' in text
    assert result.stderr.startswith("Reading ")
    listing = result.stdout.rpartition("tfcoroner ")[2].split()
    assert len(answer(tmp_path, *listing)["incidents"]) == 9


def test_the_bucket_and_the_state_folder_agree(tmp_path, fleet):
    fleet.send_to(tmp_path / "bucket")
    fleet.keep_in(tmp_path / "state")
    since = rfc3339(NOW - 5.05 * DAY)
    local = answer(tmp_path / "state", "summary", "--since", since)
    assert (local["runs"], local["deaths"]) == (29, 9)
    assert answer(tmp_path / "bucket", "summary", "--remote", "--since", since) == local
    assert answer(tmp_path / "bucket", "summary", "--remote", "--project", "another")["runs"] == 0


def test_an_upgrade_before_the_span_is_named(tmp_path, fleet):
    fleet.send_to(tmp_path)
    [group] = answer(tmp_path, "summary", "--remote", "--since", "2d")["groups"]
    assert (group["count"], group["upgrade"]["pin"], group["new"]) == (5, OLD, False)


def test_a_run_that_two_sent_counts_once_even_across_midnight(tmp_path, fleet):
    midnight = (NOW // DAY - 1) * DAY
    run = fleet.run((NOW - midnight) / DAY)
    settings = fleet.send_to(tmp_path)
    RunBucket(settings).send([replace(run, time=rfc3339(midnight - 0.01))])
    RunBucket(settings).send([fleet.records[0]])
    assert answer(tmp_path, "summary", "--remote")["runs"] == 40


def test_lost_runs_are_deaths_until_their_records_come(tmp_path):
    runner = SimulatedRunner(upload_url=tmp_path.as_uri())
    runs = [runner.start(), runner.start()]
    for run in runs:
        run.record.provider_versions["registry.terraform.io/hashicorp/aws"] = OLD
    runner.pass_time(20)
    assert answer(tmp_path, "summary", "--remote")["deaths"] == 0
    fall_silent(tmp_path)
    summary = answer(tmp_path, "summary", "--remote")
    [group] = summary["groups"]
    assert (summary["runs"], group["cause"], group["count"]) == (2, "runner_lost", 2)
    assert {"name": "aws", "version": OLD, "runs": 2, "deaths": 0} in summary["versions"]
    assert answer(tmp_path, "show", "--remote", group["incident"])["history"]["occurrences"] == 2
    ended = rfc3339(time.time() - 7100)
    RunBucket(runner.settings).send([Fleet().run(0, id=runs[0].record.key, time=ended, seconds=100)])
    summary = answer(tmp_path, "summary", "--remote")
    assert (summary["runs"], summary["deaths"]) == (2, 1)


def test_a_week_reads_the_same_of_a_month_and_of_a_year(tmp_path, monkeypatch):
    fetched = []
    for reader, name in (RunBucketReader, "_read"), (BucketReader, "read"):
        read = getattr(reader, name)
        monkeypatch.setattr(reader, name, lambda self, key, read=read: fetched.append(key) or read(self, key))

    def reads(days):
        fleet = Fleet()
        for age in range(days):
            fleet.run(age + 0.5, "panic")
        fetched.clear()
        assert reading.fleet_summary(fleet.send_to(tmp_path / str(days)), summary_filters({})).deaths == 7
        return sorted(fetched)

    assert reads(30) == reads(365)


def test_only_the_days_before_the_span_are_sampled(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "SAMPLE_A_DAY", 2)
    fleet = Fleet()
    settings = fleet.send_to(tmp_path)
    for age, count in (10, 5), (1, 5):
        for _ in range(count):
            RunBucket(settings).send([fleet.run(age)])
    said = []
    assert reading.fleet_summary(settings, summary_filters({}), said.append).runs == 5
    assert [text.rpartition(": ")[2] for text in said if "day" in text.split()] == ["5 runs", "2 runs"]


def test_damage_is_told_of_and_its_run_still_counts(tmp_path, fleet):
    fleet.send_to(tmp_path)
    (tmp_path / f"v1/incidents/{fleet.incidents[0].id}.json").write_text("{")
    (tmp_path / f"v1/runs/day={fleet.records[0].day}/torn.jsonl").write_text("{")
    result = cli(tmp_path, "summary", "--remote", "--json")
    assert json.loads(result.stdout)["deaths"] == 9
    assert "Damaged incidents are left out: 1." in result.stderr
    assert "Records that are damaged, or of a later release, are left out: 1." in result.stderr


def test_nothing_stored_and_a_bad_age(tmp_path):
    assert "no runs were found" in cli(tmp_path, "summary").stdout
    assert answer(tmp_path, "summary", "--remote", "--since", "0001-01-01")["groups"] == []
    assert "Use 2026-12-25" in cli(tmp_path, "summary", "--since", "week", status=2).stderr


def test_many_groups_keep_to_a_screen_and_stay_text(tmp_path):
    fleet = Fleet()
    for number in range(30):
        fleet.run(1, "panic", aws=f"6.{number}.0")
        fleet.incidents[-1].signature, fleet.incidents[-1].summary = f"{number:012x}", HOSTILE
    fleet.send_to(tmp_path)
    short, whole = (cli(tmp_path, "summary", "--remote", *more).stdout for more in ([], ["--all"]))
    assert len(short.splitlines()) <= 45
    assert "24 more groups and 22 more versions" in short
    assert whole.count("1 death on") == 30
    assert not re.search(r"\x1b|^\s*::", whole, re.MULTILINE)


def test_show_gives_the_fleets_count_and_last_good_version(tmp_path, fleet):
    fleet.incidents[3].history = History(occurrences=1)
    fleet.run(0.2, "oom_kill", aws=NEW)
    for version, fields in ("6.9.5", {"project": "another"}), ("6.9.6", {"outcome": "failed"}), (NEW, {}):
        fleet.run(2.5, aws=version, **fields)
    fleet.send_to(tmp_path)
    history = answer(tmp_path, "show", "--remote", fleet.incidents[3].id)["history"]
    assert (history["occurrences"], history["first_seen"]) == (9, fleet.incidents[0].time)
    assert history["last_good_version"] == OLD
    text = cli(tmp_path, "show", "--remote", fleet.incidents[3].id).stdout
    assert f"9 times since {fleet.incidents[0].time}, across the fleet\nRan well  version {OLD}" in text


def test_show_names_no_version_that_died_the_same_way(tmp_path, fleet):
    fleet.run(5, "panic")
    fleet.incidents[0].history = History(last_good_version=OLD)
    fleet.send_to(tmp_path)
    assert answer(tmp_path, "show", "--remote", fleet.incidents[0].id)["history"]["last_good_version"] is None


def test_the_page_shows_the_same_and_each_group_leads_to_its_incidents(tmp_path, fleet):
    fleet.run(1, "oom_kill")
    fleet.incidents[-1].summary = HOSTILE
    fleet.keep_in(tmp_path)
    with serving(tmp_path) as client:
        since = rfc3339(NOW - 7 * DAY)
        served = json.loads(client.get(f"/api/v1/summary?since={since}").body)
        assert served == answer(tmp_path, "summary", "--since", since)
        page = client.get("/summary").body.decode()
        assert "<script" not in page
        assert f"It began with aws {NEW}: 9 of 9 runs" in sections(page)["groups"]
        assert f"aws {NEW} 9 9" in sections(page)["versions"]
        assert page.count("<rect") == sum(bool(day["deaths"]) for day in served["days"])
        link = re.search(r'href="([^"]*signature=[^"]*)">9 deaths', page)[1].replace("&amp;", "&")
        listed = client.get(link).body.decode()
        assert [one.id in listed for one in fleet.incidents] == [True] * 9 + [False]
        assert "No matching run" in client.get("/summary?project=another").body.decode()
        for path in "/summary?since=week", "/api/v1/summary?since=week", "/api/v1/summary?cause=panic":
            assert client.get(path).status == 400
        assert [client.get(path, "").status for path in ("/summary", "/api/v1/summary")] == [401, 401]
