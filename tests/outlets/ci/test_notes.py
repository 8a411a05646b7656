import io
import os
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.outlets.reports import samples
from tfcoroner.outlets.ci import notes as ci_notes
from tfcoroner.outlets.ci.notes import announce

SYSTEMS = {"GITHUB_ACTIONS": 1, "GITLAB_CI": 2, "TF_BUILD": 1, "BUILDKITE": 2, "NO_CI_SYSTEM": 0}
"""How many commands tfcoroner itself gives each."""
PIECES = [
    *(
        "::",
        "error",
        "#",
        "##",
        "[",
        "]",
        "vso[",
        "\n",
        "\r",
        " ",
        "\ufe0f",
        "\u200b",
        "\x85",
        "`",
        "%0A",
        "%",
    ),
    *("--- ", "+++ ", "~~~ ", "^^^ +++", "\x1b[0K", "\x1b[0m", "section_start:1:a", "w" * 95 + " "),
]


def announced(incident=None, **environ):
    out = io.StringIO()
    announce(incident or samples.full(), {"PATH": "/nonexistent"} | environ, out)
    return out.getvalue()


def commands(output):
    """The lines that some runner would obey, were it to skip colours and all that is not ASCII."""
    sections = re.findall(r"section_(?:start|end):\d+:[\w.-]+(?:\[.*\])?\r\x1b\[0K", output)
    lines = re.split("[\r\n]", re.sub(r"\x1b\[[0-9;]*m|[^\x00-\x7f]", "", output))
    return sections + [line for line in lines if re.search(r"^\s*(::|---|\+\+\+|~~~|\^\^\^)|##\w*\[", line)]


def test_without_a_ci_system_it_prints_the_verdict_and_the_id():
    output = announced()
    assert output.startswith(f"\n{samples.full().summary}\n")
    assert output.endswith(f"Incident {samples.full().id}\n")


@pytest.mark.parametrize(("system", "own"), SYSTEMS.items())
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join) | st.just(samples.HOSTILE))
def test_a_jobs_text_never_becomes_a_command(system, own, text):
    found = commands(announced(samples.hostile(text), **{system: "true"}))
    assert len(found) == own
    for line in found:
        message = re.sub(r"^(::.*?::|##vso\[.*?\]|\^\^\^ \+\+\+|\+\+\+ tf|section_.*)", "", line)
        assert commands(message.replace("%0D", "\r").replace("%0A", "\n")) == []


def test_github_gets_an_annotation_and_a_step_summary(tmp_path):
    summary = tmp_path / "summary"
    summary.write_text("earlier")
    incident = samples.full(summary="At 100%0A.", hazards=[], recovery=None, advice=["Add memory."])
    output = announced(incident, GITHUB_ACTIONS="true", GITHUB_STEP_SUMMARY=str(summary))
    message = f"At 100%250A.%0AAdd memory.%0AIncident {incident.id}"
    assert commands(output) == [f"::error title=tfcoroner - OOM kill::{message}"]
    assert summary.read_text().startswith("earlier\n### OOM kill: provider aws 6.46.0\n")


def test_a_summary_that_is_nearly_full_is_left_as_it_is(tmp_path):
    summary = tmp_path / "summary"
    summary.write_bytes(b"x" * (ci_notes.MAX_SUMMARY_BYTES - 10))
    announced(GITHUB_ACTIONS="true", GITHUB_STEP_SUMMARY=str(summary))
    assert summary.stat().st_size == ci_notes.MAX_SUMMARY_BYTES - 10


@pytest.mark.parametrize("name", ["missing/file", "fifo", "."])
def test_a_summary_that_cannot_be_written_costs_only_the_summary(tmp_path, name):
    os.mkfifo(tmp_path / "fifo")
    assert "::error " in announced(GITHUB_ACTIONS="true", GITHUB_STEP_SUMMARY=str(tmp_path / name))


def test_gitlab_gets_an_open_section():
    output = announced(GITLAB_CI="true")
    assert [line.split(":")[0] for line in commands(output)] == ["section_start", "section_end"]
    assert output.index("section_start") < output.index("The kernel killed") < output.index("section_end")


def test_azure_gets_an_issue_and_a_summary(tmp_path):
    output = announced(samples.full(summary="At 100%0A."), TF_BUILD="True", AGENT_TEMPDIRECTORY=str(tmp_path))
    issue, upload = commands(output)
    (note,) = tmp_path.glob("*/tfcoroner.md")
    assert issue.startswith("##vso[task.logissue type=error]tfcoroner - OOM kill: At 100%AZP250A.%0A")
    assert upload == f"##vso[task.uploadsummary]{note}"
    assert note.read_text().startswith("### OOM kill")
    assert len(commands(announced(TF_BUILD="True", AGENT_TEMPDIRECTORY=str(tmp_path / "missing")))) == 1


def fake_agent(folder, script):
    (folder / "buildkite-agent").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "buildkite-agent").chmod(0o755)
    return {"BUILDKITE": "true", "PATH": f"{folder}:/usr/bin:/bin"}


def test_buildkite_gets_an_annotation(tmp_path):
    announced(**fake_agent(tmp_path, f'(echo "$@"; cat) >{tmp_path}/call'))
    arguments, title, *_ = (tmp_path / "call").read_text().splitlines()
    assert arguments == f"annotate --style error --context tfcoroner-{samples.full().id}"
    assert title.startswith("### OOM kill")


@pytest.mark.parametrize("script", ["exit 1", "exec sleep 600"])
def test_a_buildkite_agent_that_fails_or_hangs_costs_only_the_annotation(tmp_path, monkeypatch, script):
    monkeypatch.setattr(ci_notes, "ANNOTATE_SECONDS", 0.2)
    assert "The kernel killed" in announced(**fake_agent(tmp_path, script))


def test_an_output_that_takes_only_ascii_still_gets_the_verdict():
    out = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    announce(samples.full(summary="café died"), {}, out)
    assert b"caf\\xe9 died" in out.buffer.getvalue()
