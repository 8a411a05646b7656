"""The facts of a watched run's first death."""

import signal

from msgspec.structs import replace

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.fates import (
    Cancel,
    Crashed,
    Death,
    FailedToStart,
    Killed,
    NotOomReason,
    OomKilled,
    Vanished,
)
from tfcoroner.diagnosis.detect.live.calls import calls_in_flight
from tfcoroner.diagnosis.detect.live.memory_stop import guarded_stop
from tfcoroner.diagnosis.detect.live.process_death import ProcessDeath
from tfcoroner.diagnosis.detect.live.run_evidence import RunEvidence
from tfcoroner.diagnosis.detect.shared import crash_of, failed_start
from tfcoroner.model.events import signal_name
from tfcoroner.model.programs import tool_named
from tfcoroner.model.providers import ProviderId
from tfcoroner.model.run_record import CANCEL_SIGNALS, KillNotice, ProcessRecord
from tfcoroner.model.sources import KMSG, PROC_EVENTS
from tfcoroner.model.verdict import OomKill, Victim

UNIT_STOP_SECONDS = 15.0
_OOM_DAEMONS = ("earlyoom", "systemd-oomd")


def from_process(run: RunEvidence, death: ProcessDeath) -> Detection:
    process, victim = death.process, _victim_of(run, death)
    found = Detection(
        fate=Vanished(),
        certainty="proven",
        victim=victim,
        process=process,
        signal=death.sent,
        symptoms=run.logs.first_loss,
        script_status=death.script_status,
    )
    if death.how == "oom_killed" and process.kill:
        found.fate, found.certainty = _oom_killed(run, process, process.kill), process.kill.certainty
        found.proof = list(process.kill.record.evidence)
    elif death.trace:
        found.fate = crash_of(death.trace, process.role, calls_in_flight(run, victim, process))
        found.proof = death.trace.proof(process.role)
    elif death.how == "crashed":
        found.fate = Crashed()
    elif death.how == "killed":
        found.fate = _killed(run, found)
        if unseen := death.unseen_sigkill:
            found.certainty, found.proof = unseen.certainty, unseen.evidence
    elif death.how == "failed_to_start":
        found.fate, found.proof = failed_start(run.logs, victim.signal)
        found.certainty = "proven" if found.proof else "inferred"
    elif process.status is None:
        found.certainty = "inferred"
    return found


def from_logs(run: RunEvidence) -> Detection | None:
    """The death of a provider that never ran, was too brief to see, or ended where no status can be seen."""
    if not _logs_may_decide(run):
        return None
    found = run.by_logs_alone
    if found.victim is None or found.victim.role != "provider" or not isinstance(found.fate, Death):
        return None
    providers, victim = run.record.providers, replace(found.victim)
    # The log's pid is the one inside the job's namespace.
    process = next((one for one in reversed(providers) if victim.pid and one.job_pid == victim.pid), None)
    victim.pid, victim.peak_rss_bytes = (process.pid, process.peak_rss or None) if process else (None, None)
    kinds = {one.provider for one in providers if victim.provider in (None, one.provider.name)}
    # A provider that could not start is not among those that were seen to.
    if process or (len(kinds) == 1 and (victim.provider or not isinstance(found.fate, FailedToStart))):
        _name_provider(victim, process.provider if process else kinds.pop(), run)
    found = replace(found, victim=victim, process=process)
    if isinstance(found.fate, Killed):
        found.fate = _killed(run, found)
    return found


def with_limit(run: RunEvidence, kill: OomKill) -> OomKill:
    """The kernel's report, which gives the limit, is rate-limited."""
    record = run.record
    watched = record.limit_bytes if kill.scope == record.limit_scope and not record.limit_throttles else None
    return replace(kill, limit_bytes=kill.limit_bytes or watched)


def cancel_of(run: RunEvidence) -> Cancel:
    deadline = next((one.time for one in run.record.stop_actions if one.reason == "deadline"), None)
    began, ended = deadline or run.cancelled_at or run.record.job_cancelled, run.record.ended
    return Cancel(
        seconds_given=max(0.0, ended - began) if began and ended else None,
        began_at_deadline=deadline is not None,
    )


def _logs_may_decide(run: RunEvidence) -> bool:
    record = run.record
    if record.ended is None or record.succeeded or not run.shows_loss or run.cancelled_at is not None:
        return False
    if any(provider.signal in CANCEL_SIGNALS for provider in record.providers):
        return False
    # The other run's own exit statuses tell of its deaths.
    return not record.shares_output or PROC_EVENTS in record.sources_down


def _victim_of(run: RunEvidence, death: ProcessDeath) -> Victim:
    process = death.process
    kill = process.kill.record if process.kill else None
    measured = (kill.kill.anon_rss_bytes or kill.rss_bytes or 0) if kill else 0
    number = process.signal or (signal.SIGKILL if death.unseen_sigkill else None)
    victim = Victim(
        role=process.role,
        # `run` can only stand a script in for a core that it never saw.
        pid=process.pid if process.role == "provider" or tool_named(process.name) else None,
        signal=signal_name(number)
        or (kill.signal if kill and kill.kill.pid else None)
        or (signal_name(death.sent.number) if death.sent else None),
        exit_code=process.exit_code,
        peak_rss_bytes=max(process.peak_rss, measured) or None,
    )
    if process.role == "provider":
        _name_provider(victim, process.provider, run)
    return victim


def _name_provider(victim: Victim, provider: ProviderId, run: RunEvidence) -> None:
    """The logs name one that was too brief for its path to be read."""
    if provider.name is None and (named := run.by_logs_alone.victim):
        provider = ProviderId(named.provider, named.provider_version, named.provider_address)
    victim.provider, victim.provider_version = provider.name, provider.version
    victim.provider_address = provider.address


def _oom_killed(run: RunEvidence, victim: ProcessRecord, notice: KillNotice) -> OomKilled:
    kill = with_limit(run, notice.record.kill)
    unit = _unit_stopped_after_the_kill(run) if kill.killer == "kernel" else None
    return OomKilled(
        kill=kill,
        resident_bytes=notice.record.rss_bytes,
        stopped_unit=unit,
        guarded_stop=guarded_stop(run, victim),
        ended_core=bool(run.record.core and run.record.core.kill),
    )


def _unit_stopped_after_the_kill(run: RunEvidence) -> str | None:
    """systemd says so only afterwards. Until then, the sign is a cancel straight after the kill."""
    lines = run.record.unit_lines
    if not lines:
        return None
    cancelled = run.cancelled_at or run.record.ended or run.snapshot.time
    at_once = run.cancelled_at is not None and cancelled <= lines[-1].time + UNIT_STOP_SECONDS
    return lines[-1].unit if at_once or any("'oom-kill'" in line.text for line in lines) else None


def _killed(run: RunEvidence, found: Detection) -> Killed:
    if found.process and run.record.ended_with_container(found.process):
        return Killed(oom_alibi="other_sender", container_stopped=True)
    was_cancelled = run.cancelled_at is not None and not run.shows_loss
    return Killed(oom_alibi=_oom_alibi(run, found), cancel=cancel_of(run) if was_cancelled else None)


def _oom_alibi(run: RunEvidence, found: Detection) -> NotOomReason | None:
    record, process = run.record, found.process
    if found.victim and found.victim.signal not in (None, "SIGKILL"):
        return "other_signal"
    if found.signal and found.signal.sender_comm not in _OOM_DAEMONS:
        return "other_sender"
    if process is None or process.signal != signal.SIGKILL or process.awaits_kernel_line:
        return None
    if KMSG not in record.sources_down and run.snapshot.final:
        return "kernel_log_read"
    return "counter_unchanged" if record.counts_oom_kills and not record.counter_rises else None
