"""Markdown for a bug report, and the short note for a CI system's page."""

import re
from collections.abc import Iterable, Sequence

from tfcoroner import __version__
from tfcoroner.logs.go.trace_start import STARTS
from tfcoroner.model.attachment import KERNEL_LOG, Attachment
from tfcoroner.model.incident import Incident
from tfcoroner.model.next_run import Notice
from tfcoroner.model.recovery import Step
from tfcoroner.outlets.reports import facts, last_words
from tfcoroner.outlets.reports.wording import (
    CONFIDENTIAL,
    cause_label,
    certainty_sentence,
    date_and_time,
    joined,
    tracker,
    visible,
)
from tfcoroner.outlets.text.recovery import hazards_beyond_the_steps, overview, where_the_list_is

MAX_CHARACTERS = 60_000
"""GitHub refuses an issue of more than 65,536."""
_MAX_TRACE_LINES = 60
_MAX_TRACE_CHARACTERS = 16_000

_TOKEN = re.compile(r"(\(?)`([^`]++)`([.,;:)]*+)(?!\S)|\S++")
# Anything else could be markup, a mention, an emoji, a link or a reference to an issue.
_PLAIN_WORD = re.compile(
    r"""(?i)(?!.*(?:www\.|gh-\d))[("']*+[^\W_](?>[^\W_]|['=/%.,-]|:(?=\d\d))*+[)"'.,;:?!]*+"""
)
_TRACE_START = re.compile(rf"(?m)^(?:{STARTS}|!{{20,}}+ [A-Z]++ CRASH)")


def render_markdown(
    incident: Incident, attachments: Sequence[Attachment], *, is_recounted: bool = False
) -> str:
    """Leaves out the host, the job and the command line, since it is meant for a public tracker."""
    where = tracker(incident)
    run_facts = (*facts.version_facts(incident), *facts.headline_facts(incident))
    trace = _trace(attachments) if incident.panic else ""
    blocks = [
        *_verdict(incident, "#"),
        *([f"> Confidential. {CONFIDENTIAL}"] if incident.confidential else []),
        joined(f"> {where.text}", where.url),
        *_section(
            "Details", _bullets(joined(f"{f.name}: {f.value}", f.note and f"({f.note})") for f in run_facts)
        ),
        *_section("Where it failed", _fenced(facts.panic_text(incident.panic)) if incident.panic else None),
        *_section("What it was doing", *_last_words(incident)),
        *_section("Calls in flight", _bullets(map(facts.call_text, incident.in_flight))),
        *_section("Memory", _bullets(facts.memory_notes(incident))),
        *_section("Evidence", *_evidence(incident)),
        *_section("Trace", trace and _fenced(trace)),
        # The steps name the job's folders and flags, so this report has the hazards in their place.
        *_section("Before you run it again", _bullets(each.text for each in incident.hazards)),
        *_section("What to do", _bullets(incident.advice)),
        *_section("What could not be seen", _bullets(f"{gap.what}: {gap.why}" for gap in incident.missing)),
        *_section("Recurrence", _prose(facts.recurrence(incident, is_recounted=is_recounted))),
    ]
    return _document(blocks, incident)


def render_notice_note(notice: Notice) -> str:
    blocks = [
        f"### {_prose(cause_label(notice.cause))}",
        _prose(notice.summary),
        _prose(overview(notice.recovery)),
        *_steps(notice.recovery.steps),
    ]
    return "\n\n".join(blocks) + "\n"


def render_note(incident: Incident, *remarks: str) -> str:
    blocks = [
        *_verdict(incident, "###"),
        *map(_prose, remarks),
        *_section("Before you run it again", *_recovery(incident), level="####"),
        *_section("What to do", _bullets(incident.advice), level="####"),
        *_section("Evidence", *_evidence(incident), level="####"),
        *_section("Recurrence", _prose(facts.recurrence(incident)), level="####"),
    ]
    return _document(blocks, incident)


def _document(blocks: Iterable[str], incident: Incident) -> str:
    kept, room = [], MAX_CHARACTERS
    for block in blocks:
        if (room := room - len(block) - 2) < 0:
            kept.append("The rest is in `incident.json`.")
            break
        kept.append(block)
    kept.append(
        _prose(f"Incident `{incident.id}`, {date_and_time(incident.time)}, by tfcoroner {__version__}.")
    )
    return "\n\n".join(kept) + "\n"


def _verdict(incident: Incident, level: str) -> list[str]:
    title = joined(cause_label(incident.cause), facts.victim_name(incident), separator=": ")
    certainty = certainty_sentence(incident)
    unsettled = None if incident.final else "The run had not ended, so this may change."
    return [f"{level} {_prose(title)}", joined(_prose(incident.summary), certainty, unsettled)]


def _recovery(incident: Incident) -> list[str]:
    hazards = _bullets(each.text for each in hazards_beyond_the_steps(incident))
    if (recovery := incident.recovery) is None:
        return [hazards]
    closing = _prose(where_the_list_is(recovery) or "")
    return [_prose(overview(recovery)), hazards, *_steps(recovery.steps), closing]


def _steps(steps: Sequence[Step]) -> list[str]:
    blocks = []
    for number, step in enumerate(steps, 1):
        blocks += [f"{number}. {_prose(step.text)}", *([_fenced(step.command)] if step.command else [])]
    return blocks


def _last_words(incident: Incident) -> list[str]:
    traces = [f"{_prose(caption)}\n\n{_fenced(text)}" for caption, text in last_words.traces(incident)]
    return [_bullets(last_words.waits(incident)), *traces, _prose(last_words.ABOUT) if traces else ""]


def _evidence(incident: Incident) -> list[str]:
    groups = facts.evidence_groups(incident.evidence)
    return [f"{_code(origin)}\n\n{_fenced(text)}" for origin, text in groups]


def _trace(attachments: Sequence[Attachment]) -> str:
    for attachment in attachments:
        text = visible(attachment.content.decode(errors="replace"))
        if attachment.path != KERNEL_LOG and (start := _TRACE_START.search(text)):
            lines = text[start.start() : start.start() + _MAX_TRACE_CHARACTERS].split("\n")
            return "\n".join(lines[:_MAX_TRACE_LINES]).rstrip()
    return ""


def _section(title: str, *blocks: str | None, level: str = "##") -> list[str]:
    body = [block for block in blocks if block]
    return [f"{level} {title}", *body] if body else []


def _bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {_prose(item)}" for item in items if item.strip())


def _prose(text: str) -> str:
    """One line that stays text. A backslash does not stop a mention or a link, so code spans are used."""
    return _TOKEN.sub(_token, " ".join(visible(text).split()))


def _token(match: re.Match[str]) -> str:
    if match[2]:
        return match[1] + _code(match[2]) + match[3]
    if _PLAIN_WORD.fullmatch(match[0]):
        return match[0]
    word = match[0].rstrip(".,;:") or match[0]
    return _code(word) + match[0][len(word) :]


def _code(text: str) -> str:
    # With one backtick inside at most, no renderer's limit on the length of a fence is reached.
    text = re.sub("`+", "`", " ".join(visible(text).split())) or " "
    return f"`` {text} ``" if "`" in text else f"`{text}`"


def _fenced(text: str) -> str:
    text = visible(text)
    text = re.sub("`{4,}", "```", text)
    fence = "````" if "```" in text else "```"
    return f"{fence}text\n{text}\n{fence}"
