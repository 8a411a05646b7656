"""Whether a provider's end was a death. Core ends providers all the time, and not always gently."""

import signal

from tfcoroner.diagnosis.detect.live.process_death import (
    DUMPING_SIGNALS,
    GO_DIED,
    TOGETHER_SECONDS,
    ProcessDeath,
    sent_by_another,
)
from tfcoroner.diagnosis.detect.live.run_evidence import RunEvidence
from tfcoroner.diagnosis.detect.shared import BAD_BINARY_SIGNALS
from tfcoroner.logs.go.traces import Trace, parse_trace
from tfcoroner.model.events import Signal, signal_name
from tfcoroner.model.run_record import CANCEL_SIGNALS, ProcessRecord
from tfcoroner.model.sources import EBPF

CANCEL_SPREAD_SECONDS = 2.0
"""Some runners signal the children first, and core a little later."""
LINGER_SECONDS = 2.0
"""Core waits this long for a provider to exit before it kills it."""
_ANNOUNCING_INTERRUPTS = frozenset({"plan", "apply", "destroy", "refresh"})


def provider_death(run: RunEvidence, provider: ProcessRecord) -> ProcessDeath | None:
    if not provider.status or _outlived_core(run, provider):
        return None
    sent = (
        sent_by_another(provider, provider.signal)
        if provider.signal
        else sent_by_another(provider, *DUMPING_SIGNALS)
    )
    if trace := _trace_of(run, provider):
        return ProcessDeath(process=provider, how="crashed", trace=trace, sent=sent)
    ended = provider.ended or 0.0
    if run.cancelled_at is not None and run.cancelled_at <= ended + CANCEL_SPREAD_SECONDS:
        return None
    if provider.signal == signal.SIGKILL:
        return _after_sigkill(run, provider, sent)
    if provider.signal in (*CANCEL_SIGNALS, signal.SIGHUP) and not _core_was_spared(run):
        return None
    if not sent and _never_ran(run, provider):
        return ProcessDeath(process=provider, how="failed_to_start")
    if provider.signal or sent:
        return ProcessDeath(process=provider, how="killed", sent=sent)
    if run.logs.start_failure:
        return ProcessDeath(process=provider, how="failed_to_start")
    if provider.exit_code != GO_DIED and (run.record.succeeded or _run_moved_on(run, provider)):
        return None
    return ProcessDeath(process=provider, how="vanished")


def _after_sigkill(run: RunEvidence, provider: ProcessRecord, sent: Signal | None) -> ProcessDeath | None:
    """Core itself kills a provider that lingers, or whose handshake is late or wrong."""
    if sent and sent.sender_pid != provider.parent_pid:
        return ProcessDeath(process=provider, how="killed", sent=sent)
    if run.record.succeeded or _run_moved_on(run, provider):
        return None
    if run.logs.core_refused_a_plugin:
        return ProcessDeath(process=provider, how="failed_to_start")
    brief = (provider.ended or 0.0) - provider.started < LINGER_SECONDS
    if sent:
        unheard = brief and run.record.ended is not None and not run.saw_errors
        return ProcessDeath(process=provider, how="failed_to_start") if unheard else None
    failed_otherwise = run.record.ended is not None and run.logs.problems and not run.shows_loss
    if failed_otherwise and not brief and run.by_logs_alone.certainty is not None:
        return None
    if not brief and not run.shows_loss and _lingered_before(run, provider):
        return None
    restarted = _was_restarted(run, provider)
    if restarted and not brief and run.record.ended is None:
        return None
    return ProcessDeath(process=provider, how="killed", doubtful=restarted and not brief)


def _never_ran(run: RunEvidence, provider: ProcessRecord) -> bool:
    """The kernel ended it as it was being loaded."""
    brief = (provider.ended or 0.0) - provider.started < LINGER_SECONDS
    at_its_start = run.logs.start_failure is not None or (brief and not run.saw_errors)
    return at_its_start and signal_name(provider.signal) in BAD_BINARY_SIGNALS


def _trace_of(run: RunEvidence, provider: ProcessRecord) -> Trace | None:
    # GOTRACEBACK=crash makes Go end with SIGABRT.
    if provider.exit_code != GO_DIED and provider.signal != signal.SIGABRT:
        return None
    if own := parse_trace(provider.trace, source="ebpf", role="provider"):
        return own
    relayed = [
        trace
        for trace in run.logs.traces
        if trace.role != "core"
        and (trace.provider is None or provider.provider.name in (None, trace.provider.name))
    ]
    return max(relayed, key=lambda trace: (bool(trace.frames), not trace.cut_short), default=None)


def _outlived_core(run: RunEvidence, provider: ProcessRecord) -> bool:
    core = next((one for one in run.record.processes if one.pid == provider.parent_pid), None)
    if core is None or core.ended is None:
        return False
    # The broken pipe can reach a provider just before core's own exit is reported.
    early = TOGETHER_SECONDS if provider.signal == signal.SIGPIPE else 0.0
    return (provider.ended or 0.0) > core.ended - early and core.exit_code != 1


def _core_was_spared(run: RunEvidence) -> bool:
    """A cancel signals the whole group. Only proof that core got nothing makes a provider's end a death."""
    if EBPF not in run.record.sources_down:
        return True
    return run.saw_stdout and run.shows_loss and run.command in _ANNOUNCING_INTERRUPTS


def _was_restarted(run: RunEvidence, provider: ProcessRecord) -> bool:
    return any(
        other.name == provider.name and other.parent_pid == provider.parent_pid and other is not provider
        for other in run.record.providers
        if other.started > (provider.ended or 0.0) - 0.02
    )


def _same_kind(run: RunEvidence, provider: ProcessRecord) -> list[ProcessRecord]:
    return [other for other in run.record.providers if other.name == provider.name]


def _lingered_before(run: RunEvidence, provider: ProcessRecord) -> bool:
    first = next(other for other in _same_kind(run, provider) if other.signal == signal.SIGKILL)
    return first is not provider and _run_moved_on(run, first)


def _run_moved_on(run: RunEvidence, provider: ProcessRecord) -> bool:
    """Without aliases, core starts a provider anew only for its next phase, which a loss would stop."""
    alone = run.record.most_at_once.get(provider.provider.name or "") == 1
    # `test` goes on after a loss too, so there only a provider that never exits by itself is lingering.
    if run.command == "test" and any(other.status == 0 for other in _same_kind(run, provider)):
        return False
    later_trouble = any(other.status and other.started > provider.started for other in run.record.providers)
    return alone and _was_restarted(run, provider) and (later_trouble or not run.shows_loss)
