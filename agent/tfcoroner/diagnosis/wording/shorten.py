"""Cuts a verdict to size."""

from typing import TypeVar

from msgspec.structs import replace

from tfcoroner.model.verdict import Verdict, VerdictWithRuns, VerdictWithUnits

AnyVerdict = TypeVar("AnyVerdict", bound=Verdict)

MAX_CALLS = 20
MAX_EVIDENCE = 20
NAME_LENGTH, LINE_LENGTH, PROSE_LENGTH = 300, 400, 700
QUOTING_LENGTH = 2000
"""Where nothing died, the summary quotes the error whole."""


def shorten(verdict: AnyVerdict) -> AnyVerdict:
    """Clips what a job wrote. Call it after redaction, or half of a secret may stay."""
    if isinstance(verdict, VerdictWithRuns):
        verdict = replace(verdict, runs=[shorten(run) for run in verdict.runs])
    if isinstance(verdict, VerdictWithUnits):
        verdict = replace(verdict, units=[shorten(unit) for unit in verdict.units])
    victim, panic = verdict.victim, verdict.panic
    frame = panic and panic.frame
    if frame:
        frame = replace(frame, function=_clip(frame.function, NAME_LENGTH), file=_name(frame.file))
    return replace(
        verdict,
        summary=_clip(verdict.summary, PROSE_LENGTH if victim else QUOTING_LENGTH),
        victim=victim
        and replace(
            victim,
            provider=_name(victim.provider),
            provider_version=_name(victim.provider_version),
            provider_address=_name(victim.provider_address),
        ),
        panic=panic
        and replace(
            panic,
            message=_clip(panic.message, LINE_LENGTH),
            frame=frame,
            resource_type=_name(panic.resource_type),
        ),
        in_flight=[
            replace(call, rpc=_name(call.rpc), type=_name(call.type), address=_name(call.address))
            for call in verdict.in_flight[:MAX_CALLS]
        ],
        errors=[
            replace(error, address=_name(error.address), place=_name(error.place)) for error in verdict.errors
        ],
        evidence=[
            replace(item, text=_clip(item.text, LINE_LENGTH)) for item in verdict.evidence[:MAX_EVIDENCE]
        ],
        missing=[replace(item, why=_clip(item.why, PROSE_LENGTH)) for item in verdict.missing],
        hazards=[replace(item, text=_clip_prose(item.text)) for item in verdict.hazards],
        advice=[_clip_prose(text) for text in verdict.advice],
    )


def _clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def _clip_prose(text: str) -> str:
    """Half of a command is worse than none."""
    clipped = _clip(text, PROSE_LENGTH)
    if clipped is not text and clipped.count("`") % 2:
        return clipped[: clipped.rindex("`")] + "…"
    return clipped


def _name(text: str | None) -> str | None:
    return text and _clip(text, NAME_LENGTH)
