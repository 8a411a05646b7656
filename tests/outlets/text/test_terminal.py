import json
import re

from tests.support.diagnosis import CASES, case_texts, diagnose
from tfcoroner.cli.results import echo_json, echo_text
from tfcoroner.diagnosis.wording.shorten import shorten
from tfcoroner.model.verdict import Evidence, Hazard, Verdict
from tfcoroner.outlets.text.terminal import render_verdict


def test_the_first_screen_says_what_happened_and_what_to_do():
    for name in CASES:
        verdict = shorten(diagnose(*case_texts(name)))
        rows = render_verdict(verdict, colour=False).split("\n")
        assert verdict.summary.startswith(rows[0])
        assert any(row.startswith("Next ") for row in rows[:24]) == bool(verdict.advice), name
        assert [row for row in rows if len(row) > 100 and len(row.split()) > 1] == [], name


def test_a_jobs_text_cannot_control_the_terminal_or_the_ci_runner():
    text = "::add-mask::a\x1b]0;title\x07\x9b2J\u202e\r\n::error::b ##[error]c ##vso[task.complete]\udc80"
    verdict = Verdict(
        cause="unknown",
        summary=text,
        evidence=[Evidence(source="output", file=text, line=1, text=text)],
        hazards=[Hazard(kind="drift", text=text)],
        advice=[text],
    )
    rows = render_verdict(verdict, colour=False).split("\n")
    assert all(row.isprintable() and not row.lstrip().startswith("::") for row in rows)
    assert not any("##[" in row or "##vso[" in row for row in rows)


def test_no_command_of_ours_prints_a_command_for_the_ci_runner(capsys):
    text = "###[error]a ##vso[task.complete] ##teamcity[b]\n  ::add-mask::c"
    echo_json({"project": text})
    as_json = capsys.readouterr().out
    echo_text(text)
    assert not re.search(r"(?m)##|^\s*::", as_json + capsys.readouterr().out)
    assert json.loads(as_json) == {"project": text}


def test_a_command_is_never_wrapped():
    command = "`terraform import 'module.a.kiln_pot.b[\"one two three\"]' ID`"
    verdict = Verdict(cause="vanished", summary="Gone.", advice=["word " * 14 + command])
    assert command in render_verdict(verdict, colour=False)


def test_an_address_is_never_wrapped():
    address = 'module.a["one two three four five six"].kiln_pot.b'
    verdict = Verdict(cause="vanished", summary="Gone.", advice=["word " * 14 + address])
    assert address in render_verdict(verdict, colour=False)
