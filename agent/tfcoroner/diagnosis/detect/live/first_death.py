"""Which of a run's deaths came first, and caused the rest."""

import signal

from tfcoroner.diagnosis.detect.live.core_death import core_death
from tfcoroner.diagnosis.detect.live.memory_stop import is_part_of_the_stop
from tfcoroner.diagnosis.detect.live.process_death import TOGETHER_SECONDS, ProcessDeath, sent_by_another
from tfcoroner.diagnosis.detect.live.provider_death import provider_death
from tfcoroner.diagnosis.detect.live.run_evidence import RunEvidence
from tfcoroner.model.run_record import ProcessRecord


def first_death(run: RunEvidence) -> ProcessDeath | None:
    deaths = [death for process in run.record.processes if (death := _death_of(run, process))]
    deaths = [death for death in deaths if not death.doubtful] or deaths
    if not deaths:
        return None
    first = min(map(_time, deaths))
    together = [death for death in deaths if _time(death) <= first + TOGETHER_SECONDS]
    # An end that was not seen has no exact time, and an exit can trail the kernel's kill by seconds.
    if any(death.process.kill or death.process.status is None for death in together):
        together += [death for death in deaths if death.process.kill]
    return min(together, key=lambda death: _rank(run, death))


def _time(death: ProcessDeath) -> float:
    """When the fatal signal came, where that was seen. A large process takes long to exit."""
    fatal, ended = death.sent or death.process.first_signal(signal.SIGKILL), death.process.ended or 0.0
    return min(fatal.time, ended) if fatal else ended


def _rank(run: RunEvidence, death: ProcessDeath) -> tuple[float, ...]:
    process = death.process
    if (kill := process.kill) and kill.certainty == "proven":
        return 0, kill.time
    if kill:
        named = any(end.pid == process.job_pid for end in run.logs.dead_plugins())
        return 1, process.status is None, not named, -process.peak_rss
    if death.how == "crashed":
        return 2, _time(death)
    return 3, not (process.role == "core" and death.how == "killed"), _time(death)


def _death_of(run: RunEvidence, process: ProcessRecord) -> ProcessDeath | None:
    if process.ended is None or is_part_of_the_stop(run, process):
        return None
    if process.kill and (process.kill.certainty == "proven" or _lost_for_sure(run, process)):
        by_daemon = process.kill.record.kill.killer != "kernel"
        sent = sent_by_another(process, signal.Signals[process.kill.record.signal]) if by_daemon else None
        return ProcessDeath(process=process, how="oom_killed", sent=sent)
    return core_death(run, process) if process.role == "core" else provider_death(run, process)


def _lost_for_sure(run: RunEvidence, process: ProcessRecord) -> bool:
    """Polling sees only that a process has gone, as providers do all the time."""
    if process.status is not None:
        return True
    if process.role == "core":
        return bool(run.record.orphans) or (run.saw_stdout and run.logs.stops_short)
    return run.shows_loss
