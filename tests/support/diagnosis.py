"""Verdicts on texts, and the labelled cases."""

import json
from pathlib import Path

import msgspec

from tfcoroner.diagnosis.explain import opens_an_incident
from tfcoroner.findings import verdict_on
from tfcoroner.logs.scan import scan_log
from tfcoroner.recording.keeping import detect_from_outline
from tfcoroner.saved.inputs import SavedInput
from tfcoroner.saved.verdict import verdict_of
from tfcoroner.settings import Settings

CASE_FOLDER = Path(__file__).parent.parent / "fixtures" / "cases"
CASES = json.loads((CASE_FOLDER / "expected.json").read_text())
REPORTED_FOLDER = CASE_FOLDER.with_name("reported-cases")
REPORTED_CASES = json.loads((REPORTED_FOLDER / "expected.json").read_text())
PREFIXES = {
    "github": "2026-03-01T10:00:00.1234567Z ",
    "gitlab": "2026-03-01T10:00:00.123456Z 01E ",
    "jenkins": "[2026-03-01T10:00:00.123Z] ",
    "jenkins-console": "10:00:00  ",
    "buildkite": "\x1b_bk;t=1772359200000\x07",
    "cloud-build": 'Step #2 - "apply": ',
    "compose": "deploy-1  | ",
    "kubernetes": "2026-03-01T10:00:00.123456789Z stderr F ",
    "markdown": "> ",
}
# What the output alone makes of a death whose proof only a watcher has.
_LOOKS_LIKE = {
    "oom_kill": {"killed", "vanished", "start_failure", "interrupted"},
    "killed": {"vanished", "start_failure", "interrupted"},
    "panic": {"vanished"},
    "runtime_oom": {"vanished"},
    "runtime_fatal": {"vanished"},
}


def decide(facts):
    return verdict_of(SavedInput(logs=facts, jobs={}, incident=None, incident_logs=[], missing=[]))


def incident_verdict(snapshot):
    """The verdict on a live run, or None if it opens no incident."""
    _, found = detect_from_outline(snapshot, Settings())
    return verdict_on(found) if opens_an_incident(found) else None


def diagnose(*texts):
    return decide([scan_log([text], file=f"{number}.log") for number, text in enumerate(texts)])


def case_texts(name):
    return [(CASE_FOLDER / file).read_text() for file in CASES[name]["files"]]


def hazard_kinds(verdict):
    return [hazard.kind for hazard in verdict.hazards]


def essence(verdict):
    """All that does not quote the log or point into it."""
    return (
        verdict.cause,
        verdict.certainty,
        verdict.layer,
        verdict.signature,
        verdict.victim,
        verdict.panic and (verdict.panic.kind, verdict.panic.frame, verdict.panic.cut_short),
        verdict.oom_kills,
        verdict.in_flight,
        verdict.collateral_errors,
        verdict.hazards,
        verdict.advice,
    )


def assert_no_contradiction(incident, *texts):
    """`diagnose` sees less than a watcher does, so it may know less. It may not say anything else."""
    saved = msgspec.to_builtins(diagnose(*texts))
    less_sure = {"unknown", incident["cause"]} | _LOOKS_LIKE.get(incident["cause"], set())
    if any(hazard["kind"] == "silent_rerun" for hazard in incident["hazards"]):
        less_sure.add("none")
    assert saved["cause"] in less_sure, (saved, incident)
    if saved["cause"] == incident["cause"]:
        assert saved["layer"] == incident["layer"]
    for part, names in ("victim", ("role", "provider", "provider_version", "signal")), ("panic", ("kind",)):
        for name in names:
            values = {(verdict[part] or {}).get(name) for verdict in (saved, incident)}
            assert len(values - {None}) <= 1, (part, name, saved, incident)
