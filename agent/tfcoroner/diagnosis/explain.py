"""Says who died and why. `findings.py` adds what the run left behind, to make the whole verdict."""

from itertools import chain

from tfcoroner.diagnosis.causes import cause_of
from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.fates import Crashed
from tfcoroner.diagnosis.hazards import hazards
from tfcoroner.diagnosis.signature import signature
from tfcoroner.diagnosis.wording.last_words import (
    advice_on_the_wait,
    leading_sentences,
    missing_from_the_look,
    quoted_last_words,
)
from tfcoroner.diagnosis.wording.missing import missing
from tfcoroner.diagnosis.wording.past_runs import going_back_steps
from tfcoroner.diagnosis.wording.processes import describe_end, describe_signal
from tfcoroner.model.verdict import Evidence, Sender, Verdict


def opens_an_incident(found: Detection) -> bool:
    return cause_of(found).is_an_incident(found.fate, found)


def explain(found: Detection) -> Verdict:
    cause, fate, sent = cause_of(found), found.fate, found.signal
    fault, layer = cause.fault(fate, found), cause.layer_of(found)
    advice, going_back = advice_on_the_wait(found) + cause.advice(fate, found), going_back_steps(found)
    summary = " ".join([*leading_sentences(found), cause.summary(fate, found), *quoted_last_words(found)])
    if operation := _retried_with_success(found):
        summary += f" A later `{operation}` in these logs succeeded."
    last_lines = [line for line in chain(*found.last_words.values()) if line not in found.proof]
    return Verdict(
        cause=cause.name,
        certainty=found.certainty,
        layer=layer,
        signature=None if fault is None else signature(cause.name, found.victim, fault),
        summary=f"Unit {found.unit}: {summary}" if found.unit else summary,
        victim=found.victim,
        sender=Sender(pid=sent.sender_pid, comm=sent.sender_comm, uid=sent.sender_uid) if sent else None,
        panic=fate.panic if isinstance(fate, Crashed) else None,
        oom_kills=found.oom_kills,
        in_flight=found.in_flight,
        collateral_errors=found.collateral_errors,
        errors=found.errors,
        evidence=[*found.proof, *_observations(found), *found.symptoms, *last_lines],
        missing=missing(found) + missing_from_the_look(found),
        hazards=hazards(found),
        advice=going_back + advice if layer == "provider" else advice + going_back,
    )


def _retried_with_success(found: Detection) -> str | None:
    """Returns the run's command, if it failed and the last run of that command in its folder did not."""
    run = found.account
    same = (run.label, run.folder, run.operation)
    again = [one for one in run.later if (one.label, one.folder, one.operation) == same]
    return run.operation if again and again[-1].succeeded and not run.succeeded else None


def _observations(found: Detection) -> list[Evidence]:
    """What the sources saw for themselves, as lines of evidence."""
    seen = []
    if sent := found.signal:
        seen.append(Evidence(source=found.signal_source, text=describe_signal(sent, f"pid {sent.pid}")))
    if (process := found.process) and process.status is not None:
        text = f"{process.title} (pid {process.pid}) {describe_end(process)}."
        seen.append(Evidence(source=process.status_source, text=text))
    if found.script_status is not None:
        text = f"Core's output stops short, and its script then exited with status {found.script_status}."
        seen.append(Evidence(source="output", text=text))
    return seen
