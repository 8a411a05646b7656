"""The conclusions that a live run and saved logs draw in the same way."""

import re
from collections.abc import Sequence

from tfcoroner.diagnosis.detect.detection import Detection, Gap
from tfcoroner.diagnosis.detect.fates import Crashed, Failed, FailedToStart
from tfcoroner.logs.account import Account
from tfcoroner.logs.errors.distinct import MAX_DISTINCT, distinct_errors
from tfcoroner.logs.go.traces import Trace
from tfcoroner.model.verdict import Call, DistinctError, Evidence, Role

BAD_BINARY_SIGNALS = ("SIGSEGV", "SIGBUS", "SIGILL")
"""Go catches these and exits 2. So a provider that dies of one never got as far as running."""

# runtime: out of memory: cannot allocate 8002732032-byte block (3866624 in use)
_ALLOCATION = re.compile(r"cannot allocate (\d{1,20})-byte block \((\d{1,20}) in use\)")
# runtime.mallocgc(0xee6b4000, 0x0, 0x0). Go puts a question mark after an argument that may be stale.
_REQUEST = re.compile(r"runtime\.mallocgc\(0x([0-9a-f]{1,16}),")
_32_BIT_FILES = ("_386.s", "_arm.s")


def crash_of(trace: Trace, role: Role | None, calls: Sequence[Call]) -> Crashed:
    crash = Crashed(how=trace.cause, panic=trace.panic(role, calls), stack=trace.frames)
    crash.is_32_bit = any((frame.file or "").endswith(_32_BIT_FILES) for frame in trace.frames)
    if refused := _first_match(_ALLOCATION, trace.evidence):
        crash.refused_bytes, crash.in_use_bytes = int(refused[1]), int(refused[2])
    elif trace.cause == "runtime_oom" and (request := _first_match(_REQUEST, trace.frame_evidence)):
        crash.refused_bytes = int(request[1], 16)
    return crash


def failed_start(logs: Account, signal: str | None) -> tuple[FailedToStart, list[Evidence]]:
    """Why a provider did not start, and the lines that say so. `signal` is the one that ended it."""
    problem = logs.start_failure
    evidence = list(problem.evidence) if problem else []
    if signal in BAD_BINARY_SIGNALS:
        return FailedToStart(kind="bad_binary"), evidence
    if problem is None:
        return FailedToStart(kind="stopped_by_core"), evidence
    if problem.kind == "silent" and (own := logs.first(lambda log: log.plugins.start_error)):
        return FailedToStart(kind="gave_up", reason=own.reason), [own.evidence, *evidence]
    return FailedToStart(kind=problem.kind, reason=problem.detail), evidence


def errors_of(found: Detection, logs: Account) -> list[DistinctError]:
    """Lists the output's errors, which several logs may each repeat. Failing those, it lists TF_LOG's."""
    if not logs.problems:
        return distinct_errors([found.fate.problem] if isinstance(found.fate, Failed) else [])
    printed = dict(logs.all(lambda log: log.errors.distinct.items()))
    if len(printed) >= MAX_DISTINCT:
        found.gaps.append(Gap("too_many_errors", (len(printed),)))
    return list(printed.values()) or distinct_errors(logs.problems)


def add_plan(detection: Detection, logs: Account) -> None:
    plan, detection.account = logs.plan, logs
    detection.replacements, detection.drift = list(plan.replacements.values()), list(plan.drift.values())


def _first_match(pattern: re.Pattern[str], lines: list[Evidence]) -> re.Match[str] | None:
    return next(filter(None, (pattern.search(line.text) for line in lines)), None)
