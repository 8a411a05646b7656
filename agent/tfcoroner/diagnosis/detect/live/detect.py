"""What happened to a watched run. What the kernel saw decides; what the job printed only explains."""

from collections.abc import Sequence

from msgspec.structs import replace

from tfcoroner.diagnosis.detect.detection import Detection, MemoryUse
from tfcoroner.diagnosis.detect.fates import (
    Death,
    Failed,
    Interrupted,
    Killed,
    OomKilled,
    Succeeded,
    Unclear,
    Vanished,
)
from tfcoroner.diagnosis.detect.largest_process import largest_process
from tfcoroner.diagnosis.detect.live import deaths as live_deaths
from tfcoroner.diagnosis.detect.live.calls import calls_in_flight
from tfcoroner.diagnosis.detect.live.first_death import first_death
from tfcoroner.diagnosis.detect.live.gaps import gaps
from tfcoroner.diagnosis.detect.live.last_look import last_look
from tfcoroner.diagnosis.detect.live.process_death import GO_DIED, sent_by_another
from tfcoroner.diagnosis.detect.live.run_evidence import RunEvidence
from tfcoroner.diagnosis.detect.live.shared_output import doubt_if_untied
from tfcoroner.diagnosis.detect.shared import add_plan
from tfcoroner.logs.facts import ScannedLog
from tfcoroner.model.past_run import Outcome
from tfcoroner.model.run_record import CANCEL_SIGNALS, CHANGING_COMMANDS, ProcessRecord, Snapshot
from tfcoroner.model.sources import RUN
from tfcoroner.model.verdict import Evidence, OomKill, Victim


def detect(snapshot: Snapshot, logs: Sequence[ScannedLog]) -> Detection:
    """`logs` has the facts of each of the snapshot's logs."""
    run = RunEvidence(snapshot, logs)
    death = first_death(run)
    found = (
        (death and live_deaths.from_process(run, death))
        or live_deaths.from_logs(run)
        or _interrupted(run)
        or _ended_unwatched(run)
        or _ended_by_itself(run)
    )
    if (stop := run.record.pod_stop) and isinstance(found.fate, Killed | Interrupted) and _ended_core(found):
        found.fate = replace(found.fate, reason=stop.reason)
        found.proof = [*found.proof, *(Evidence(source="journal", text=line) for line in stop.lines)]
    if found.signal and found.signal is snapshot.wrappers_signal:
        found.signal_source = RUN
    found.tool, found.version, found.context = run.tool, run.version, run.record.context
    found.job_succeeded = snapshot.script_end is not None and snapshot.script_end.status == 0
    if isinstance(found.fate, Death | Interrupted):
        found.in_flight = calls_in_flight(run, found.victim, found.process)
        found.oom_kills = _oom_kills(run, found)
        found.memory = _memory_use(run, found)
        found.last_look = last_look(snapshot, found.process, run.cancelled_at)
    if snapshot.is_stand_in and found.victim:
        # Only the output tells of this death, and the pid is the script's.
        found.certainty, found.victim.pid = "inferred", None
    found.collateral_errors = max((log.errors.collateral_count for log in run.logs.parts), default=0)
    if found.victim and found.victim.role == "core" and (core := run.record.core):
        found.exit_status_misleads = core.exit_code == GO_DIED
        found.was_rerun = found.process is not None and _was_rerun(run, core, found.process)
    found.gaps, found.not_captured = gaps(run, found), list(snapshot.missing)
    doubt_if_untied(found, snapshot)
    add_plan(found, run.logs)
    return found


def outcome(found: Detection) -> Outcome:
    """As the metrics count it."""
    match found.fate:
        case Succeeded():
            return "ok"
        case Failed() | Unclear(seen="failure"):
            return "failed"
        case Interrupted():
            return "interrupted"
        case Unclear() | Vanished(unwatched=str()):
            return "unknown"
    return "crashed"


def _interrupted(run: RunEvidence) -> Detection | None:
    if run.cancelled_at is None:
        return None
    cores = [process for process in run.record.processes if process.role == "core"]
    reached_core = run.logs.core_was_interrupted or any(
        core.first_signal(*CANCEL_SIGNALS) or core.signal in CANCEL_SIGNALS for core in cores
    )
    sent = [*(sent_by_another(core, *CANCEL_SIGNALS) for core in cores), run.snapshot.wrappers_signal]
    return Detection(
        fate=Interrupted(reached_core=reached_core, cancel=live_deaths.cancel_of(run)),
        certainty="proven" if reached_core else "inferred",
        proof=run.logs.interrupts[:1],
        symptoms=run.logs.first_loss,
        signal=next((one for one in sent if one and one.is_from_another_process and one.sender_pid), None),
    )


def _ended_core(found: Detection) -> bool:
    """Otherwise a provider had died before the job was stopped."""
    return found.victim is None or found.victim.role == "core"


def _ended_unwatched(run: RunEvidence) -> Detection | None:
    """Nothing shows that the run died, but if it did, it may have left much to mend."""
    record, core = run.record, run.record.core
    if (
        not record.unwatched
        or core is None
        or core.status is not None
        or run.command not in CHANGING_COMMANDS
    ):
        return None
    victim = Victim(role="core", pid=core.pid, peak_rss_bytes=core.peak_rss or None)
    return Detection(
        fate=Vanished(unwatched=record.unwatched), certainty="inferred", victim=victim, process=core
    )


def _ended_by_itself(run: RunEvidence) -> Detection:
    """Core's status has the last word. The logs may hold another run's lines."""
    by_logs, core = run.by_logs_alone, run.record.core
    if run.record.succeeded:
        return Detection(fate=Succeeded(), certainty="proven")
    has_failed = core is not None and core.status is not None
    if isinstance(by_logs.fate, Failed) or (isinstance(by_logs.fate, Succeeded) and not has_failed):
        return replace(by_logs)
    return Detection(fate=Unclear(seen="failure" if has_failed or run.shows_loss else "nothing"))


def _was_rerun(run: RunEvidence, outer: ProcessRecord, victim: ProcessRecord) -> bool:
    if victim is outer or not victim.signal:
        return False
    return outer.exit_code == 0 or any(
        one.parent_pid == outer.pid and one.started > victim.started for one in run.record.processes
    )


def _oom_kills(run: RunEvidence, found: Detection) -> list[OomKill]:
    if isinstance(found.fate, OomKilled) and found.fate.kill and found.certainty == "inferred":
        return [found.fate.kill]
    notices = sorted((one.kill for one in run.record.processes if one.kill), key=lambda notice: notice.time)
    return [live_deaths.with_limit(run, one.record.kill) for one in notices if one.certainty == "proven"]


def _memory_use(run: RunEvidence, found: Detection) -> MemoryUse:
    record = run.record
    use = MemoryUse(provider_processes=record.most_at_once, process_limit=record.context.process_limit)
    if isinstance(found.fate, OomKilled) and found.process:
        use.hog, use.hog_among = largest_process(record, found.process)
    return use
