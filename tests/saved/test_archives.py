"""Logs as people download them: in a CI system's zip, a folder, a bundle, or as JSON."""

import gzip
import io
import json
import lzma
import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import msgspec
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from tests.support import incidents
from tests.support.diagnosis import CASE_FOLDER
from tfcoroner.cli import main
from tfcoroner.model.attachment import Attachment
from tfcoroner.model.verdict import Evidence, Verdict, Victim
from tfcoroner.outlets.bundle.archive import bundle_bytes
from tfcoroner.saved import archives
from tfcoroner.saved.json_arrays import one_entry_a_line

FIXTURES = CASE_FOLDER.parent
RECORDING = FIXTURES / "recordings/provider-in-cgroup"
PANIC = (CASE_FOLDER / "written-panic-with-collateral-errors.log").read_bytes()
HEALTHY = (CASE_FOLDER / "recorded-tofu1.11-healthy-apply.log").read_bytes()
LOCKED = (CASE_FOLDER / "recorded-tf1.15-state-lock.log").read_bytes()
LOST = (RECORDING / "stderr.txt").read_bytes()
KMSG = (RECORDING / "kmsg.txt").read_bytes()
JOURNAL = [json.loads(line) for line in (RECORDING / "journal.jsonl").read_text().splitlines()]
KILLED_PID = json.loads((RECORDING / "truth.json").read_text())["expect"]["victim"]["pid"]
SET_UP = b"Current runner version: '2.323.0'\n"


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content)


def run(files, *paths):
    write(files)
    return CliRunner().invoke(main, ["diagnose", "--json", *(paths or files)], catch_exceptions=False)


def verdict(files, *paths):
    result = run(files, *paths)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def refusal(files, *paths):
    result = run(files, *paths)
    assert (result.exit_code, result.stdout) == (1, "")
    return result.stderr


def missing(found, what):
    return " ".join(item["why"] for item in found["missing"] if item["what"] == what)


def gist(found):
    return {key: found[key] for key in ("cause", "certainty", "victim", "collateral_errors", "oom_kills")}


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def github_job(number, name, output):
    return {
        f"{number}_{name}.txt": SET_UP + output,
        f"{name}/system.txt": b"Waiting for a runner to pick up this job...\n",
        f"{name}/1_Set up job.txt": SET_UP,
        f"{name}/2_Run terraform.txt": output,
    }


def bundle(cause="killed", attachments=(), number=0):
    """By default, of a death that only an exit status showed, with reports that tell of a panic."""
    incident = msgspec.structs.replace(
        incidents.incident(number),
        cause=cause,
        victim=Victim(role="provider", provider="local", pid=KILLED_PID, signal="SIGKILL"),
        evidence=[Evidence(source="output", text=line) for line in PANIC.decode().splitlines()[:20]],
    )
    return incident, bundle_bytes(incident, attachments)


RUN = {"job.log": LOST, "more/kernel.log": KMSG}
PACKED = {
    "zip": zipped(RUN),
    "windows-zip": zipped({name.replace("/", "\\"): text for name, text in RUN.items()}),
    "mac-zip": zipped(RUN | {"__MACOSX/._job.log": b"\0\5\x16\7" * 9, ".DS_Store": b"\1" * 99}),
    "tar": tarred(RUN),
    "tar.gz": gzip.compress(tarred(RUN)),
    "tar.xz": lzma.compress(tarred(RUN)),
    "compressed-members": zipped({"job.log.gz": gzip.compress(LOST), "kernel.xz": lzma.compress(KMSG)}),
    "three-deep": zipped({"b.zip": zipped({"c.tgz": gzip.compress(tarred(RUN))})}),
}


@pytest.mark.parametrize("form", PACKED)
def test_an_archive_gives_the_verdict_of_its_files(form):
    loose, packed = verdict(RUN), verdict({"download": PACKED[form]})
    assert (loose["cause"], gist(packed), packed["missing"]) == ("oom_kill", gist(loose), loose["missing"])
    assert all(item["file"].startswith("download/") for item in packed["evidence"])


def test_an_xz_file_is_read_even_when_cut_short():
    assert verdict({"log": lzma.compress(PANIC)}) == verdict({"log": PANIC})
    cut = verdict({"log": lzma.compress(PANIC)[:-20]})
    assert (cut["cause"], missing(cut, "log_end")) == ("panic", "log is cut short.")


def test_a_tar_archive_that_is_cut_short_gives_what_it_holds():
    found = verdict({"a.tar": tarred({"job.log": PANIC, "big.log": b"x\n" * 50_000})[:20_000]})
    assert (found["cause"], missing(found, "log_end")) == ("panic", "a.tar is cut short.")
    assert "a.tar/big.log" in missing(found, "unreadable_file")


def test_an_archive_can_come_through_a_pipe():
    command = [sys.executable, "-m", "tfcoroner", "diagnose", "--json", "-"]
    assert json.loads(subprocess.check_output(command, input=PACKED["zip"]))["cause"] == "oom_kill"


def test_a_folder_is_read_without_its_state_its_pipes_or_its_loops():
    write({f"w/{name}": text for name, text in RUN.items()})
    write(dict.fromkeys(("w/terraform.tfstate.backup", "w/a.auto.tfvars", "w/.terraform/x.log"), PANIC))
    os.mkfifo("w/pipe")
    Path("w/loop").symlink_to(".")
    Path("w/latest.log").symlink_to("job.log")
    assert gist(verdict({}, "w")) == gist(verdict({}, "w", "w/job.log")) == gist(verdict(RUN))


@pytest.mark.parametrize(
    "left_out", ["", "0_apply.txt", "apply/2_Run terraform.txt"], ids=["both", "steps", "job"]
)
@pytest.mark.parametrize("unpacked", [False, True])
def test_a_step_that_github_holds_twice_is_read_once(left_out, unpacked):
    files = {name: text for name, text in github_job(0, "apply", PANIC).items() if name != left_out}
    write({f"logs/{name}": text for name, text in files.items()})
    found = verdict({"logs.zip": zipped(files)}, "logs" if unpacked else "logs.zip")
    assert found["collateral_errors"] > 0
    assert gist(found) == gist(verdict({"job.log": PANIC}))


def test_a_jobs_file_that_holds_only_its_first_lines_gives_way_to_the_steps():
    files = github_job(1, "apply", PANIC) | {"1_apply.txt": SET_UP}
    assert verdict({"logs.zip": zipped(files)})["cause"] == "panic"


def test_each_job_is_judged_alone_and_the_worst_is_the_verdict():
    jobs = {"lint": SET_UP, "plan": HEALTHY, "dev": LOCKED, "prod": PANIC, "test": LOST}
    files = {}
    for number, (name, output) in enumerate(jobs.items()):
        files |= github_job(number, name, output)
    found = verdict({"logs.zip": zipped(files)})
    assert gist(found) == gist(verdict({"job.log": PANIC}))
    assert {item["file"] for item in found["evidence"]} == {"logs.zip/3_prod.txt"}
    others = missing(found, "other_jobs")
    assert "2_dev.txt (state_lock)" in others
    assert "4_test.txt (vanished)" in others
    assert "plan" not in others
    assert "logs.zip/0_lint.txt" in missing(found, "unrecognised_file")


def test_a_kernel_log_beside_the_zip_is_joined_to_the_job_that_died():
    files = github_job(0, "plan", HEALTHY) | github_job(1, "apply", LOST)
    assert gist(verdict({"logs.zip": zipped(files), "kernel.log": KMSG})) == gist(verdict(RUN))


@pytest.mark.parametrize("form", ["bundle", "in-an-artifact", "unpacked", "each-file", "incident.json"])
def test_a_bundle_gives_its_incidents_own_verdict(form):
    incident, packed = bundle(attachments=[Attachment("logs/output.log", HEALTHY)])
    write({"bundle": packed, "in-an-artifact": zipped({"a.tar.gz": packed})})
    with tarfile.open("bundle") as archive:
        write({one.name: archive.extractfile(one).read() for one in archive if one.isfile()})
    paths = {
        "unpacked": [incident.id],
        "each-file": [str(path) for path in Path(incident.id).iterdir()],
        "incident.json": [f"{incident.id}/incident.json"],
    }
    own = json.loads(msgspec.json.encode(incident))
    expected = {
        field.encode_name: own[field.encode_name]
        for field in msgspec.structs.fields(Verdict)
        if field.encode_name in own
    }
    assert verdict({}, *paths.get(form, [form])) == expected


def test_a_bundle_of_the_first_release_is_read():
    path = FIXTURES / "store/bundle-1.tar.gz"
    with tarfile.open(path) as archive:
        own = json.load(archive.extractfile(next(one for one in archive if "incident.json" in one.name)))
    own["victim"]["wrapper"] = None
    assert gist(verdict({}, str(path))) == gist(own)


def test_a_kernel_log_settles_a_bundle_only_if_it_names_the_same_victim():
    _, packed = bundle("vanished", [Attachment("logs/output.log", LOST)])
    settled = verdict({"bundle": packed, "kernel.log": KMSG})
    assert (settled["cause"], settled["victim"]["pid"]) == ("oom_kill", KILLED_PID)
    unrelated = verdict({"bundle": packed, "kernel.log": KMSG.replace(b"%d" % KILLED_PID, b"9999")})
    assert unrelated["cause"] == "vanished"
    assert "kernel.log" in missing(unrelated, "unused_logs")


def test_of_several_bundles_the_newest_is_the_verdict_and_the_rest_are_named():
    (old, first), (_, second) = bundle("vanished", number=0), bundle("killed", number=1)
    found = verdict({"kept/z.tar.gz": first, "kept/a.tar.gz": second}, "kept")
    assert found["cause"] == "killed"
    assert old.id in missing(found, "other_incidents")


def dmesg_json(priority=3, **fields):
    """As util-linux lays it out."""
    messages = [line.partition(";")[2] for line in KMSG.decode().splitlines() if ";" in line]
    extra = "".join(f'         "{key}": "{value}",\n' for key, value in fields.items())
    entries = [
        f'{{\n{extra}         "pri": {json.dumps(priority)},\n         "time":   300.001959,\n'
        f'         "msg": {json.dumps(message)}\n      }}'
        for message in messages
    ]
    return '{\n   "dmesg": [\n      ' + ",".join(entries) + "\n   ]\n}\n"


NOISE = [{"MESSAGE": "Started a session.", "SYSLOG_IDENTIFIER": "cron"}] * 10_000
AS_JSON = {
    "dmesg": dmesg_json(),
    "dmesg-decoded": dmesg_json("err", fac="kern"),
    "dmesg-on-one-line": json.dumps(json.loads(dmesg_json())),
    "dmesg-after-a-prompt": "$ sudo dmesg -J\r\n" + dmesg_json().replace("\n", "\r\n"),
    "dmesg-with-no-end": dmesg_json()[:-8],
    "journal-indented": json.dumps(JOURNAL, indent=2),
    "journal-on-one-long-line": json.dumps(NOISE + JOURNAL),
}


@pytest.mark.parametrize("form", AS_JSON)
def test_a_system_log_as_json_gives_the_verdict_of_its_text(form):
    assert gist(verdict({"job.log": LOST, "kernel.json": AS_JSON[form].encode()})) == gist(verdict(RUN))


@pytest.mark.parametrize("form", ["dmesg", "journal-indented"])
def test_evidence_points_at_the_line_on_which_its_entry_begins(form):
    evidence = verdict({"kernel.json": AS_JSON[form].encode()})["evidence"][0]
    rest = "\n".join(AS_JSON[form].splitlines()[evidence["line"] - 1 :])
    entry, _ = json.JSONDecoder().raw_decode(rest, rest.index("{"))
    assert rest.partition("\n")[0].endswith("{")
    assert evidence["text"] in entry.values()


@pytest.mark.parametrize("forged", [dmesg_json(11), dmesg_json("err", fac="user")], ids=["number", "name"])
def test_what_a_process_wrote_into_dmesg_proves_nothing(forged):
    assert verdict({"job.log": LOST, "kernel.json": forged.encode()})["cause"] == "vanished"


@given(
    st.lists(st.sampled_from(['[{"name": 1}]', "[INFO] x", "{", "[", "\n", PANIC.decode() * 2]), max_size=6)
)
def test_other_text_is_not_taken_for_an_array(pieces):
    assert "".join(one_entry_a_line(pieces)) == "".join(pieces)


def test_a_file_in_which_nothing_was_understood_is_named():
    found = verdict({"job.log": PANIC, "notes.txt": b"Dear diary\n", "empty.log": b""})
    assert missing(found, "unrecognised_file").endswith(" in notes.txt, empty.log.")
    assert missing(verdict({"job.log": PANIC}), "unrecognised_file") == ""


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (bytes(range(256)) * 20, "is binary"),
        (zipped({"tfplan": b"", "tfstate": PANIC}), "is a saved plan"),
        (zipped({"a.log": PANIC})[:-30], "is damaged"),
        (b"\xfd7zXZ\0" + b"\xff" * 99, "is a damaged xz file"),
        (b"\x28\xb5\x2f\xfd" * 9, "is a zstd file"),
    ],
    ids=["binary", "plan", "zip", "xz", "zstd"],
)
def test_a_file_that_cannot_be_read_stops_the_command_only_if_it_was_named(content, message):
    assert f"bad {message}" in refusal({"job.log": PANIC, "bad": content})
    found = verdict({"a.zip": zipped({"bad": content, "job.log": PANIC})})
    assert found["cause"] == "panic"
    assert f"a.zip/bad {message}" in missing(found, "unreadable_file")


@given(st.sampled_from(["zip", "tar", "three-deep"]), st.data())
def test_a_damaged_archive_gives_a_verdict_or_a_message(form, data):
    content = bytearray(PACKED[form])
    for at in data.draw(st.lists(st.integers(-200, 200), min_size=1, max_size=3)):
        content[at] = data.draw(st.integers(0, 255))
    result = run({"download": bytes(content)})
    assert result.exit_code == 0 or "download" in result.stderr


def test_an_archive_or_a_folder_with_no_log_is_refused():
    assert "there is no log in a.zip" in refusal({"a.zip": zipped({})})
    assert "there is no log in w" in refusal({"w/main.tf": b"terraform {}\n"}, "w")
    assert "packed in a rare way" in refusal({"a.zip": zipped({"a.log": PANIC}, zipfile.ZIP_BZIP2)})


def test_an_archive_nested_too_deep_is_not_opened():
    assert "is an archive inside 3 others" in refusal({"a.zip": zipped({"a.zip": PACKED["three-deep"]})})


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_too_many_files_are_refused(pack, monkeypatch):
    monkeypatch.setattr(archives, "MAX_FILES", 3)
    files = {f"w/{number}.log": PANIC for number in range(4)}
    assert "a holds over 3 files" in refusal({"a": pack(files)})
    assert "w holds over 3 files" in refusal(files, "w")


@pytest.mark.parametrize(
    "content",
    [
        zipped({"a.log": b"x\n" * 60_000}),
        zipped({"a.gz": gzip.compress(b"x\n" * 60_000)}),
        gzip.compress(tarred({"a.log": b"x\n" * 60_000})),
    ],
    ids=["declared", "hidden", "tar"],
)
def test_an_archive_that_unpacks_to_too_much_is_refused(content, monkeypatch):
    monkeypatch.setattr(archives, "MAX_BYTES", 100_000)
    assert "download unpacks to over" in refusal({"download": content})


def test_a_header_that_claims_a_gigabyte_is_not_read():
    header = tarfile.TarInfo("x")
    header.type, header.size = tarfile.XHDTYPE, 1 << 30
    assert "list of files in a.tar is over 16 MiB" in refusal({"a.tar": header.tobuf() + bytes(1024)})
