"""list, show and bundle."""

import hashlib
import io
import json
import os
import subprocess
import sys
import tarfile

import msgspec
import pytest
from click.testing import CliRunner

from tests.support.incidents import attachments, incident
from tests.support.stores import fill, ids, tfcoroner
from tfcoroner.cli import main
from tfcoroner.model.incident import History
from tfcoroner.outlets.bundle.archive import bundle_bytes
from tfcoroner.outlets.delivery.bucket import Bucket
from tfcoroner.settings import Settings


@pytest.fixture
def run(tmp_path):
    def invoke(*args, **variables):
        arguments = [*map(str, args), "--state-dir", str(tmp_path / "state"), "--config", os.devnull]
        return CliRunner().invoke(main, arguments, env=variables, catch_exceptions=False)

    return invoke


def unpack(bundle):
    with tarfile.open(fileobj=io.BytesIO(bundle), mode="r:gz") as archive:
        return {member.name: archive.extractfile(member).read() for member in archive if member.isfile()}


def test_an_empty_list_says_where_it_looked_and_makes_nothing(run, tmp_path):
    result = run("list")
    assert (result.exit_code, result.stdout, result.stderr) == (0, "", f"No incidents in {tmp_path}/state.\n")
    assert json.loads(run("list", "--json").stdout) == {"incidents": [], "next": None}
    assert (run("show").exit_code, run("bundle", "-o", tmp_path / "out").exit_code) == (1, 1)
    assert os.listdir(tmp_path) == []


def test_list_is_a_table_newest_first(run, tmp_path):
    made = fill(
        tmp_path / "state",
        [incident(0), incident(1, cause="panic", provider=None, project=None, final=False)],
    )
    assert run("list").stdout.splitlines() == [
        "ID                       CAUSE         VICTIM            COMMAND  PROJECT",
        f"{made[1].id}  panic (open)  terraform 1.15.5  apply    -",
        f"{made[0].id}  oom_kill      aws 6.46.0        apply    infra",
    ]


def test_list_filters_and_tells_how_to_go_on(run, tmp_path):
    made = fill(tmp_path / "state", [incident(n, provider="aws" if n % 2 else "google") for n in range(4)])
    options = ["list", "--provider", "aws", "--project", "infra", "--since", "2026-03-01", "--limit", 1]
    first = run(*options)
    second = json.loads(run(*options, "--json", *first.stderr.split()[-2:]).stdout)
    assert (made[3].id in first.stdout, [each["id"] for each in second["incidents"]]) == (True, [made[1].id])
    assert second["next"] is None


@pytest.mark.parametrize("option", ["--cause", "--since", "--until", "--cursor", "--limit"])
def test_a_senseless_option_is_wrong_usage(run, option):
    result = run("list", option, "whenever")
    assert (result.exit_code, result.stdout) == (2, "")


def test_list_names_a_damaged_incident_and_goes_on(run, tmp_path):
    spoilt, sound = fill(tmp_path / "state", [incident(0), incident(1)])
    (tmp_path / "state/incidents" / f"{spoilt.id}.incident").write_text("{")
    result = run("list")
    assert (result.exit_code, sound.id in result.stdout, spoilt.id in result.stderr) == (0, True, True)


def test_show_gives_the_newest_or_the_one_asked_for(run, tmp_path):
    history = History(occurrences=3, first_seen="2026-02-01T00:00:00.000Z", last_good_version="6.45.0")
    old, new = fill(tmp_path / "state", [incident(0, history=history), incident(10, cause="panic")])
    assert json.loads(run("show", "--json").stdout) == msgspec.to_builtins(new)
    shown = " ".join(run("show", old.id[:12]).stdout.split())
    for fact in (old.summary, old.id, old.run.ci.url, "3 times since 2026-02-01", "version 6.45.0"):
        assert fact in shown
    assert run("show", "2026").exit_code == 1


def test_a_jobs_text_cannot_drive_the_terminal(tmp_path):
    hostile = "\x1b]0;title\x07\x9b2J\r\nforged\u202e"
    fill(tmp_path, [incident(provider=hostile, project=hostile, host=hostile)])
    for command in (["list"], ["list", "--json"], ["show"], ["show", "--json"]):
        output = tfcoroner(*command, "--state-dir", tmp_path, text=False).stdout.decode()
        assert ("forged" in output, output.replace("\n", "").isprintable()) == (True, True), command
        assert "\nforged" not in output


def test_the_manifest_describes_every_other_file_in_the_bundle(run, tmp_path):
    (made,) = fill(tmp_path / "state", [incident()])
    assert run("bundle", "-o", tmp_path / "out.tar.gz").stdout == ""
    files = {
        name.removeprefix(f"{made.id}/"): content
        for name, content in unpack((tmp_path / "out.tar.gz").read_bytes()).items()
    }
    manifest = json.loads(files.pop("manifest.json"))
    assert set(files) == {
        "incident.json",
        "report.html",
        "report.md",
        "logs/tf_log.log",
        "kernel.log",
        "memory.csv",
    }
    assert json.loads(files["incident.json"]) == msgspec.to_builtins(made)
    assert {each["path"]: (each["size"], each["sha256"]) for each in manifest["files"]} == {
        path: (len(content), hashlib.sha256(content).hexdigest()) for path, content in files.items()
    }
    assert {each["path"]: each["cut"] for each in manifest["files"] if each["cut"]} == {
        "logs/tf_log.log": attachments(made)[0].cut
    }
    assert manifest["missing"] == msgspec.to_builtins(made.missing)


def test_the_manifest_says_which_files_there_are_not():
    manifest = json.loads(unpack(bundle_bytes(incident(missing=[]), []))[f"{incident().id}/manifest.json"])
    assert [each["what"] for each in manifest["missing"]] == ["kernel.log", "memory.csv", "logs/"]


def test_a_bundle_goes_to_a_folder_a_link_or_standard_output(run, tmp_path):
    (made,) = fill(tmp_path / "state", [incident()])
    (tmp_path / "link").symlink_to("target")
    run("bundle", made.id, "-o", tmp_path)
    run("bundle", "-o", tmp_path / "link")
    piped = run("bundle", "-o", "-").stdout_bytes
    assert piped == (tmp_path / f"{made.id}.tar.gz").read_bytes() == (tmp_path / "target").read_bytes()
    refusal = run("bundle", "-o", tmp_path / "absent/out")
    assert (refusal.exit_code, "No such file" in refusal.stderr) == (1, True)


def test_remote_reads_the_bucket_and_a_failure_leaves_the_old_file(run, tmp_path):
    made = [incident(0, host="runner-1"), incident(1, host="runner-2")]
    for each in made:
        Bucket(Settings(upload_url=tmp_path.as_uri())).send(each, [])
    bucket = {"TFCORONER_UPLOAD_URL": tmp_path.as_uri()}
    rows = [line.split() for line in run("list", "--remote", **bucket).stdout.splitlines()[1:]]
    assert [(row[0], row[-1]) for row in rows] == list(
        zip(ids(made[::-1]), ["runner-2", "runner-1"], strict=True)
    )
    assert json.loads(run("show", "--remote", "--json", **bucket).stdout)["id"] == made[1].id
    run("bundle", "--remote", "-o", tmp_path / "out", **bucket)
    (tmp_path / f"v1/bundles/{made[0].id}.tar.gz").unlink()
    assert run("bundle", "--remote", made[0].id, "-o", tmp_path / "out", **bucket).exit_code == 1
    assert (tmp_path / "out").read_bytes() == bundle_bytes(made[1], [])
    assert sorted(os.listdir(tmp_path)) == ["out", "v1"]
    assert "Set upload_url" in run("list", "--remote").stderr


RESULTS = ["list", "list --json", "show", "show --json", "bundle -o -", "diagnose -", "diagnose --json -"]


@pytest.fixture
def command(tmp_path):
    """Runs a real process, on an incident and a log that hold letters outside Latin-1."""
    fill(tmp_path / "state", [incident(project="基盤")])

    def start(words, stdout=subprocess.PIPE, **variables):
        state = [] if words.startswith("diagnose") else ["--state-dir", str(tmp_path / "state")]
        return subprocess.run(
            [sys.executable, "-m", "tfcoroner", *words.split(), *state],
            input="Error: Invalid 基盤 \u202e\x9b name\n".encode(),
            stdout=stdout,
            stderr=subprocess.PIPE,
            env={"TFCORONER_CONFIG": os.devnull, **variables},
            timeout=120,
        )

    return start


@pytest.mark.parametrize("words", ["list", "show", "diagnose -"])
def test_a_letter_that_the_locale_lacks_becomes_a_question_mark(command, words):
    result = command(words, PYTHONIOENCODING="latin-1")
    assert (result.returncode, result.stderr, b" ??" in result.stdout) == (0, b"", True)


@pytest.mark.parametrize("words", [each for each in RESULTS if "--json" in each])
def test_json_is_ascii_so_that_no_terminal_obeys_it(command, words):
    output = command(words).stdout
    assert (output.isascii(), "基盤" in str(json.loads(output))) == (True, True)


@pytest.mark.parametrize("words", RESULTS)
def test_a_full_disk_gets_one_line_and_a_closed_pipe_none(command, words):
    reading, writing = os.pipe()
    os.close(reading)
    with open("/dev/full", "wb") as full, open(writing, "wb") as pipe:
        results = [command(words, full), command(words, pipe)]
    assert [(result.returncode, result.stderr.decode()) for result in results] == [
        (1, "Error: Cannot write the output: No space left on device. Send it elsewhere.\n"),
        (1, ""),
    ]
