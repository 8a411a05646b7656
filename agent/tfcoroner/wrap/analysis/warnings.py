"""`run --warn`: says in the job's log what is wrong while there is still someone to say it."""

from collections.abc import Callable

from msgspec import Struct

from tfcoroner.conditions.condition import Alarm, NearLimit
from tfcoroner.model.stacks import UNSEEN_OUTPUT, Stall
from tfcoroner.model.work import process_name, short_name, telling_frame
from tfcoroner.outlets.ci.commands import defuse
from tfcoroner.phrases import duration, size
from tfcoroner.redaction.redactor import Redactor
from tfcoroner.tracking.run import LiveRun

MAX_STALL_WARNINGS = 20


class _Warning(Struct):
    """The names beside the text are public, so the redactor leaves them in it."""

    text: str
    provider: str | None = None
    address: str | None = None
    function: str | None = None


class Warnings:
    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._stalls = 0
        self._said_memory = False

    def give(self, run: LiveRun, alarm: Alarm) -> None:
        """All of a command's runs share its limit, so memory is warned of once."""
        if isinstance(alarm, NearLimit):
            is_due, self._said_memory = not self._said_memory, True
        else:
            self._stalls += 1
            is_due = self._stalls <= MAX_STALL_WARNINGS
        if is_due:
            warning = _of_memory(alarm) if isinstance(alarm, NearLimit) else _of_stall(run, alarm)
            self._warn(defuse(f"warning: {Redactor(run.secrets).struct(warning).text}"))


def _of_stall(run: LiveRun, stall: Stall) -> _Warning:
    wait, about = stall.waiting[0], run.record.context.run
    subject = about.command or "the run"
    if about.directory not in (None, "."):
        subject += f" in {about.directory}"
    sentences = [
        f"{subject} has made no progress for {duration(stall.began - stall.since)}.",
        f"It waits for {wait.text}.",
        wait.advice,
        None if stall.saw_output else UNSEEN_OUTPUT,
    ]
    return _Warning(" ".join(filter(None, sentences)), wait.provider, wait.address, wait.function)


def _of_memory(alarm: NearLimit) -> _Warning:
    fullness, process = alarm.fullness, alarm.largest
    limit = size(fullness.limit_bytes)
    whole = f"the job's {limit} limit" if fullness.scope == "cgroup" else f"the machine's {limit}"
    working = next((one for one in (alarm.look.stacks if alarm.look else ()) if not one.idle), None)
    frame = working and telling_frame(working.frames, working.role)
    text = (
        f"memory is at {fullness.ratio:.0%} of {whole}. Terraform's largest process is"
        f" {process_name(process.role, process.provider.name)}, at {size(process.unreclaimable)}"
        + (f", in `{short_name(frame.function)}`." if frame else ".")
    )
    return _Warning(text, process.provider.name, function=frame.function if frame else None)
