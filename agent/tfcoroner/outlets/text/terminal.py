"""A verdict for a person at a terminal: what happened and what to do come first, and then the proof."""

import os
import re
import textwrap
import unicodedata
from typing import TextIO

from tfcoroner.diagnosis.causes import cause_named
from tfcoroner.model.incident import Incident
from tfcoroner.model.next_run import Notice
from tfcoroner.model.recovery import FullRecovery, Recovery, ResourceChange, Step
from tfcoroner.model.verdict import Evidence, RunVerdict, Verdict, VerdictWithRuns
from tfcoroner.outlets.ci.commands import defuse
from tfcoroner.outlets.text.recovery import (
    IDS_LEFT_OUT,
    hazards_beyond_the_steps,
    overview,
    where_the_list_is,
)
from tfcoroner.phrases import program

WIDTH = 100
_LABEL_WIDTH = 10
_KEPT_WHOLE = re.compile(r'`[^`]*`?|\["[^"]{0,200}"\]')
"""A command, or the key in an address, stays on one row so that it can be copied."""
_BOLD, _DIM, _RED, _GREEN, _YELLOW = "1", "2", "1;31", "1;32", "33"


def printable(text: str) -> str:
    """One line that cannot move the cursor, reorder text, or fail to encode."""
    if text.isprintable():
        return text
    return "".join(
        char
        if char.isprintable()
        else " "
        if char in "\t\n" or unicodedata.category(char) == "Zs"
        else "\ufffd"
        for char in text
    )


def wants_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def render_verdict(verdict: Verdict, *, colour: bool) -> str:
    def paint(text: str, style: str) -> str:
        return f"\x1b[{style}m{text}\x1b[0m" if colour else text

    def section(label: str, items: list[str], style: str = _DIM) -> list[str]:
        rows = [row for item in items for row in _wrap(item, WIDTH - _LABEL_WIDTH)]
        heads = [paint(label.ljust(_LABEL_WIDTH), style)] + [" " * _LABEL_WIDTH] * len(rows)
        return [head + row for head, row in zip(heads, rows, strict=False)]

    cause_style = {"none": _GREEN, "unknown": _YELLOW}.get(verdict.cause, _RED)
    lines = [paint(row, _BOLD) for row in _wrap(verdict.summary, WIDTH)]
    # What must be mended before the job runs again comes first.
    hazards = [f"- {one.text}" for one in hazards_beyond_the_steps(verdict)]
    if recovery := verdict.recovery:
        steps = section("Recovery", [overview(recovery), *hazards], _YELLOW if recovery.steps else _DIM)
        steps += [" " * _LABEL_WIDTH + row for row in _step_rows(recovery.steps, WIDTH - _LABEL_WIDTH)]
        steps += section("", list(filter(None, [where_the_list_is(recovery)])))
    else:
        steps = section("Hazards", hazards, _YELLOW)
    steps += section("Next", [f"{number}. {text}" for number, text in enumerate(verdict.advice, 1)], _BOLD)
    lines += ["", *steps] if steps else []
    lines += ["", paint("Cause".ljust(_LABEL_WIDTH), _DIM) + paint(verdict.cause, cause_style)]
    lines[-1] += f" (layer: {verdict.layer})" if verdict.layer else ""
    if verdict.certainty:
        lines += section("Certainty", [f"{verdict.certainty} that {cause_named(verdict.cause).claim}"])
    if verdict.panic and (frame := verdict.panic.frame) and frame.file:
        lines += section("Frame", [f"{'/'.join(frame.file.split('/')[-3:])}:{frame.line}"])
    if sender := verdict.sender:
        lines += section("Sender", [f"{sender.comm} (pid {sender.pid})"])
    if verdict.in_flight:
        calls = [" ".join(filter(None, [call.rpc, call.address or call.type])) for call in verdict.in_flight]
        lines += section("In flight", [", ".join(calls[:2]) + (" and others" if calls[2:] else "")])
    if verdict.collateral_errors > 1:
        lines += section(
            "Folded", [f"{verdict.collateral_errors} errors that only say that a plugin was lost"]
        )
    lines += section("Errors", _error_items(verdict))
    lines += section("Evidence", _first([_quote(item) for item in verdict.evidence], 4))
    lines += section("Missing", [f"{item.what}: {item.why}" for item in verdict.missing])
    if isinstance(verdict, VerdictWithRuns) and verdict.runs:
        shown = next((run for run in verdict.runs if run.evidence == verdict.evidence), verdict.runs[0])
        lines += section("Run", [f"The logs hold several runs. This is the verdict on {_name_run(shown)}."])
        others = [
            f"- {run.summary}" if run.unit else f"- In {_name_run(run)}: {run.summary}"
            for run in verdict.runs
            if run is not shown
        ]
        lines += section("Also", _first(others, 10))
    return "\n".join(lines)


def render_notice(notice: Notice) -> str:
    paragraphs = [
        _wrap(notice.summary, WIDTH),
        [defuse(f"  {printable(address)}") for address in notice.addresses],
        *_recovery_paragraphs(notice.recovery),
    ]
    return "\n\n".join("\n".join(rows) for rows in paragraphs if rows)


def render_origin(incident: Incident, *, is_of_another_job: bool = False) -> str:
    """Says whose incident a recovery belongs to, and when that was."""
    run, ci = incident.run, incident.run.ci
    job = ci and " ".join(filter(None, [ci.project, ci.job, ci.url]))
    parts = [
        f"Incident {incident.id}, of {incident.time[:19].replace('T', ' ')} UTC:",
        " ".join(filter(None, [program(run.tool), run.command])),
        run.directory and f"in {run.directory}",
        run.workspace not in (None, "default") and f"(workspace {run.workspace})",
        f"in the job {job}" if job else f"on {incident.host.name}",
    ]
    text = " ".join(part for part in parts if part) + "."
    if is_of_another_job:
        text += " That is not this job. For this job's run, use `tfcoroner recover --log JOB_LOG`."
    return "\n".join(_wrap(text, WIDTH))


def render_recovery(recovery: FullRecovery) -> str:
    changes = [defuse(printable(_change_row(one))) for one in recovery.changes]
    if any(one.id_left_out for one in recovery.changes):
        changes += ["", *_wrap(IDS_LEFT_OUT, WIDTH)]
    verdict, steps = _recovery_paragraphs(recovery)
    # The steps come last, where a long list leaves them on the screen.
    return "\n\n".join("\n".join(rows) for rows in (changes, verdict, steps) if rows)


def _error_items(verdict: Verdict) -> list[str]:
    """Leaves out a lone error that the summary has quoted whole."""
    errors = verdict.errors
    if len(errors) == 1 and errors[0].count == 1 and errors[0].text.rstrip(":. ") in verdict.summary:
        return []
    return [
        f"- {': '.join(filter(None, [error.address or error.place, error.text]))}"
        + f" ({error.count} times)" * (error.count > 1)
        for error in errors
    ]


def _change_row(change: ResourceChange) -> str:
    status = change.doubt if change.doubt in ("planned", "duplicate") else change.status
    return f"{status:<11}{change.action:<7}{change.address}  {change.id or ''}".rstrip()


def _recovery_paragraphs(recovery: Recovery) -> tuple[list[str], list[str]]:
    return _wrap(overview(recovery), WIDTH), _step_rows(recovery.steps)


def _step_rows(steps: list[Step], width: int = WIDTH) -> list[str]:
    """Each command has a row to itself, however long it is."""
    rows = []
    for number, step in enumerate(steps, 1):
        rows += _wrap(f"{number}. {step.text}", width)
        rows += [defuse(f"     {printable(step.command)}")] if step.command else []
    return rows


def _first(items: list[str], count: int) -> list[str]:
    return items if len(items) <= count + 1 else [*items[:count], f"and {len(items) - count} more in --json"]


def _name_run(run: RunVerdict) -> str:
    name = f"`{run.command}`" if run.command else "run"
    return f"the {name} at {run.file.rpartition('/')[2][-40:]}:{run.first_line}"


def _quote(evidence: Evidence) -> str:
    name = (evidence.file or evidence.source).rpartition("/")[2][-40:]
    place = f"{name}:{evidence.line}" if evidence.line else name
    text = f"{place}: {' '.join(evidence.text.split())}"
    room = WIDTH - _LABEL_WIDTH
    # The end of a line often holds the signal or the size, so a long one loses its middle.
    return text if len(text) <= room else f"{text[: room - 31]}…{text[-30:]}"


def _wrap(text: str, width: int) -> list[str]:
    text = _KEPT_WHOLE.sub(lambda part: part[0].replace(" ", "\0"), printable(text))
    indent = "  " if text.startswith("- ") else "   " if text[1:3] == ". " else ""
    rows = textwrap.wrap(
        text, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
    return [defuse(row.replace("\0", " ")) for row in rows]
