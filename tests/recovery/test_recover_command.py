"""`recover` on saved logs, stored incidents, bundles and the bucket."""

import json

import msgspec
import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from tests.support.incidents import incident
from tests.support.stores import open_store
from tfcoroner.cli import main
from tfcoroner.diagnosis.detect.saved.runs import detect_each
from tfcoroner.findings import examine_saved
from tfcoroner.logs.scan import scan_log
from tfcoroner.model.attachment import Attachment
from tfcoroner.model.incident import CiJob
from tfcoroner.model.next_run import LockHolder
from tfcoroner.model.recovery import RECOVERY_JSON, Recovery
from tfcoroner.outlets.bundle.archive import bundle_bytes
from tfcoroner.outlets.commands import RecoverySource, with_commands
from tfcoroner.outlets.delivery.bucket import Bucket
from tfcoroner.recovery.steps import recovery
from tfcoroner.settings import Settings

KILLED = """Plan: 3 to add, 0 to change, 0 to destroy.
aws_vpc.main: Creating...
aws_vpc.main: Creation complete after 1s [id=vpc-0a1b]
aws_sns_topic.a: Creating...
aws_sns_topic.a: Creation complete after 1s [id=arn:topic]
aws_subnet.a: Creating...
Killed
"""
DESTROYED = """aws_vpc.main: Destroying... [id=vpc-0a1b]
aws_vpc.main: Destruction complete after 1s
aws_subnet.a: Destroying... [id=subnet-1]
"""
LOCKED = """Error: Error acquiring the state lock

Error message: HTTP remote state already locked: ID=13ed0f5c-478d
Lock Info:
  ID:        13ed0f5c-478d
  Operation: OperationTypeApply
  Who:       {who}
  Version:   1.15.5
  Created:   2026-12-25 {time}.120345678 +0000 UTC
"""
REFUSED = """aws_vpc.main: Creating...
aws_sns_topic.a: Creating...
aws_vpc.main: Creation complete after 1s [id=vpc-9f8e]

Error: creating SNS Topic (a): operation error SNS: CreateTopic, https response error StatusCode: 400, \
ResourceAlreadyExistsException: It already exists

  with aws_sns_topic.a,
  on main.tf line 1, in resource "aws_sns_topic" "a":
"""
HOLDER = LockHolder(
    user="ci", hosts=["runner-1"], earliest="2026-12-25T10:00:00.000Z", latest="2026-12-25T10:00:02.000Z"
)


@pytest.fixture
def recover(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    env = {
        "TFCORONER_CONFIG": "/dev/null",
        "TFCORONER_STATE_DIR": str(tmp_path / "state"),
        "TFCORONER_UPLOAD_URL": tmp_path.as_uri(),
    }

    def run(*words, log=None, **variables):
        if log:
            (tmp_path / "job.log").write_text(log)
        words = ["recover", *words, *(["--log", "job.log"] if log else [])]
        return CliRunner().invoke(main, words, env=env | variables, catch_exceptions=False)

    return run


def death(number=0, **holder):
    made, found = incident(number), examine_saved(detect_each([scan_log([KILLED], file="job.log")]))[0]
    left = with_commands(recovery(found.aftermath), RecoverySource([made.id]))
    file = Attachment(RECOVERY_JSON, msgspec.json.encode(left.with_changes(found.aftermath.changes)))
    return replace(made, recovery=left, lock_holder=replace(HOLDER, **holder)), [file]


def store(folder, *deaths):
    with open_store(folder / "state") as opened:
        for made, files in deaths:
            opened.put(made, files, job=made.id)


def test_the_steps_come_in_order(recover, tmp_path):
    printed = json.loads(recover("--json", log=KILLED).stdout)
    assert (printed["retry"], printed["counts"]) == ("unsafe", {"finished": 2, "unfinished": 1})
    assert "If the job used `tofu`" in printed["steps"][0]["text"]
    assert [step["command"] for step in printed["steps"]] == [
        None,
        "terraform plan -refresh-only",
        "terraform force-unlock LOCK_ID",
        f"tfcoroner recover --check --imports recovered.tf --log {tmp_path}/job.log -- terraform",
        "terraform apply JOB_FLAGS",
    ]


def test_a_killed_destroy_imports_nothing(recover):
    printed = recover(log=DESTROYED).stdout
    assert "--imports" not in printed
    assert "Do not import it" in " ".join(printed.split())
    assert "import {" not in recover("--imports", "-", log=DESTROYED).stdout


def test_a_file_that_differs_is_never_overwritten(recover, tmp_path):
    assert [recover("--imports", "a.tf", log=KILLED).exit_code for _ in range(2)] == [0, 0]
    (tmp_path / "a.tf").write_text("mine")
    assert "exists already" in recover("--imports", "a.tf", log=KILLED).stderr
    assert (tmp_path / "a.tf").read_text() == "mine"


def test_an_id_that_is_a_secret_is_removed(recover):
    log = KILLED.replace("vpc-0a1b", "planted-value-1")
    printed = recover(log=log, API_TOKEN="planted-value-1").stdout
    assert "aws_vpc.main" in printed
    assert "planted-value-1" not in printed


@pytest.mark.parametrize("place", ["store", "bucket", "bundle"])
def test_the_steps_find_the_incident_where_it_was_found(recover, tmp_path, place):
    made, files = death()
    if place == "store":
        store(tmp_path / "other", (made, files))
    elif place == "bucket":
        Bucket(Settings(upload_url=tmp_path.as_uri())).send(made, files)
    else:
        (tmp_path / "a.tar.gz").write_bytes(bundle_bytes(made, files))
    source = {
        "store": ["--state-dir", "other/state"],
        "bucket": ["--remote"],
        "bundle": ["--log", "a.tar.gz"],
    }
    steps = json.loads(recover("--json", *source[place]).stdout)["steps"]
    [command] = [step["command"] for step in steps if "--imports" in str(step["command"])]
    recover(*command.partition(" -- ")[0].split()[3:])
    assert 'id = "vpc-0a1b"' in (tmp_path / "recovered.tf").read_text()


@pytest.mark.parametrize(
    ("who", "time", "holders", "said"),
    [
        ("ci@runner-1", "10:00:01", [{}], "is dead"),
        ("ci@runner-1", "10:00:01", [{"rivals": "other_states"}], "may be the one"),
        ("ci@runner-1", "10:00:01", [{"rivals": "unknown_states"}], "may be the one"),
        ("ci@runner-1", "10:00:01", [{}, {}], "Which one holds it is not known"),
        ("ci@runner-1", "10:00:03", [{}], None),
        ("ci@runner-2", "10:00:01", [{}], None),
        ("bob@runner-1", "10:00:01", [{}], None),
    ],
)
def test_a_holder_that_may_be_alive_is_not_called_dead(recover, tmp_path, who, time, holders, said):
    store(tmp_path, *(death(number, **holder) for number, holder in enumerate(holders)))
    printed = json.loads(recover("--json", log=LOCKED.format(who=who, time=time)).stdout)
    assert [said in notice["summary"] for notice in printed["notices"]] == ([True] if said else [])
    assert printed["retry"] == ("unsafe" if said else "unknown")


def test_the_bucket_explains_what_exists_already(recover, tmp_path):
    made, files = death()
    Bucket(Settings(upload_url=tmp_path.as_uri())).send(made, files)
    [notice] = json.loads(recover("--json", "--remote", log=REFUSED).stdout)["notices"]
    assert (notice["addresses"], notice["duplicates"]) == (["aws_sns_topic.a"], ["aws_vpc.main"])
    assert notice["recovery"]["steps"][0]["command"] == f"tfcoroner recover --remote {made.id}"


def test_a_file_without_the_option_for_it_is_a_clear_error(recover, tmp_path):
    (tmp_path / "job.log").write_text(KILLED)
    assert "add --log" in recover("job.log").stderr


@pytest.mark.parametrize("job", [None, "this", "another"])
def test_with_no_id_it_says_whose_incident_it_shows(recover, tmp_path, job):
    made = incident(0)
    run = replace(made.run, directory="net", ci=CiJob(system="other", job="this"))
    store(tmp_path, (replace(made, run=run, recovery=Recovery(retry="safe")), []))
    said = " ".join(recover(TFCORONER_JOB=job).stdout.split())
    assert f"Incident {made.id}, of {made.time[:10]} {made.time[11:19]} UTC" in said
    assert "in net in the job this." in said
    assert ("That is not this job" in said) == (job == "another")
    assert ("it is safe to run it again." in said) == (job != "another")
    printed = json.loads(recover("--json", TFCORONER_JOB=job).stdout)
    assert (printed["incident"]["id"], printed["retry"] == "safe") == (made.id, job != "another")
    assert json.loads(recover("--json", made.id, TFCORONER_JOB=job).stdout)["retry"] == "safe"
