"""The deaths that logs can tell of. Each function gives None when its fate does not fit."""

from typing import get_args

from tfcoroner.diagnosis.detect.detection import Detection, Gap
from tfcoroner.diagnosis.detect.fates import (
    Cancel,
    Crashed,
    Interrupted,
    Killed,
    NotOomReason,
    OomKilled,
    Vanished,
)
from tfcoroner.diagnosis.detect.in_flight import calls_in_logs
from tfcoroner.diagnosis.detect.saved.kills import JoinedKill
from tfcoroner.diagnosis.detect.shared import BAD_BINARY_SIGNALS, crash_of, failed_start
from tfcoroner.logs.account import Account
from tfcoroner.logs.facts import PluginExit, StopReason
from tfcoroner.logs.go.traces import Trace
from tfcoroner.logs.syntax.names import provider_victim
from tfcoroner.logs.terraform.endings import UNNAMED_SIGNAL, fatal_signal
from tfcoroner.model.programs import tool_named
from tfcoroner.model.verdict import Victim

CORE_PANICKED = 11
TIMED_OUT = 124
"""The status with which `timeout` says that it stopped its command."""
_CANCEL_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")


def oom_killed(logs: Account, joined: JoinedKill | None) -> Detection | None:
    if joined is None:
        return None
    record, is_provider = joined.record, joined.role == "provider"
    victim = provider_victim(logs.complete(joined.provider)) if is_provider else Victim(role=joined.role)
    fate, gaps = OomKilled(kill=None), [Gap("joined_by_name")] if joined.certainty == "inferred" else []
    if record:
        fate = OomKilled(kill=record.kill, resident_bytes=record.rss_bytes, is_candidate=record.is_candidate)
        if record.is_candidate:
            gaps = [Gap("candidate_only")]
        else:
            victim.pid, victim.signal = record.kill.pid, record.signal
    is_opentofu = record is not None and tool_named(record.kill.comm or "") == "opentofu"
    return Detection(
        fate=fate,
        certainty=joined.certainty,
        victim=victim if victim.role or victim.pid else None,
        proof=joined.evidence,
        symptoms=logs.first_loss or logs.interrupts[:1],
        gaps=gaps,
        tool="opentofu" if is_opentofu else None,
    )


def crashed(logs: Account) -> Detection | None:
    if not logs.traces:
        return _crashed_without_trace(logs)
    trace = _best_copy(logs.traces)
    # With no heading and no telling frame, it is core's, unless core lived to report a lost plugin.
    role = trace.role or ("provider" if logs.losses else "core")
    victim = _provider_of_trace(logs, trace) if role == "provider" else Victim(role="core")
    panicked_call = logs.first(lambda log: log.crashes.panicked_call)
    return Detection(
        fate=crash_of(trace, role, [panicked_call] if panicked_call else calls_in_logs(logs)),
        certainty="proven" if trace.role and (role == "core" or victim.provider) else "inferred",
        victim=victim,
        proof=trace.proof(role),
        gaps=[Gap("trace_cut_short")] if trace.cut_short else [],
    )


def wrapper_crashed(logs: Account) -> Detection | None:
    trace = next(iter(logs.all(lambda log: log.crashes.of_wrapper)), None)
    # With no frame to name the program, it may be any that the job ran.
    if trace is None or not (trace.wrapper or logs.stops_short):
        return None
    return Detection(
        fate=crash_of(trace, None, []),
        certainty="proven" if trace.wrapper else "inferred",
        victim=Victim(role="wrapper", wrapper=trace.wrapper),
        proof=trace.proof(),
    )


def _best_copy(traces: list[Trace]) -> Trace:
    """The first death. The output and TF_LOG may each hold its trace, and one may hold more of it."""
    first = next((trace for trace in traces if trace.frames or not trace.message.startswith("(")), traces[0])
    copies = [
        trace for trace in traces if trace.message == first.message and first.role in (None, trace.role)
    ]
    return max(
        copies, key=lambda trace: (bool(trace.provider and trace.provider.version), not trace.cut_short)
    )


def _provider_of_trace(logs: Account, trace: Trace) -> Victim:
    exits = logs.dead_plugins()
    victim = provider_victim(logs.complete(trace.provider or next((end.provider for end in exits), None)))
    if end := next((end for end in exits if end.provider and end.provider.name == victim.provider), None):
        victim.pid, victim.exit_code, victim.signal = end.pid, end.exit_code, end.signal
    return victim


def _crashed_without_trace(logs: Account) -> Detection | None:
    banner = logs.first(lambda log: log.crashes.banner)
    may_be_cores = banner or (logs.activity and not logs.success)
    status = next(
        (end for end in logs.endings if end.exit_code == CORE_PANICKED and (end.names_core or may_be_cores)),
        None,
    )
    if (line := banner or (status.evidence if status else None)) is None:
        return None
    # Up to 0.13 a provider's panic prints core's banner too, after errors about the lost plugin.
    end = next((end for end in logs.dead_plugins() if end.exit_code == 2), None)
    victim = Victim()
    if banner and (end or logs.losses):
        victim = _exited(logs, end) if end else Victim(role="provider")
    elif status or logs.first(lambda log: log.crashes.banner_is_cores):
        victim = Victim(role="core", exit_code=CORE_PANICKED if status else None)
    proven = victim.role == "core" and (banner or (status and status.names_core))
    return Detection(
        fate=Crashed(),
        certainty="proven" if proven else "inferred",
        victim=victim,
        proof=[line],
        gaps=[Gap("trace_not_given")],
    )


def interrupted(logs: Account) -> Detection | None:
    death = logs.core_death
    if (death and fatal_signal(death) == "SIGKILL") or _lost_a_provider_first(logs):
        return None
    evidence, timed_out = (
        logs.interrupts,
        [end.evidence for end in logs.endings if end.exit_code == TIMED_OUT],
    )
    if not evidence and not death and logs.stops_short:
        evidence = [end.evidence for end in logs.endings if fatal_signal(end) in ("SIGINT", "SIGTERM")]
        evidence += timed_out if logs.activity else []
    # A job that is cancelled after Terraform has finished, or has failed by itself, changes nothing.
    own_failure = any(problem.cause not in ("vanished", "unknown") for problem in logs.problems)
    if not evidence or (not logs.core_was_interrupted and (logs.success or own_failure)):
        return None
    fate = Interrupted(reached_core=logs.core_was_interrupted, cancel=Cancel(), prompt=logs.prompt)
    reasons = dict(logs.all(lambda log: log.stops.reasons.items()))
    if timed_out:
        reasons.setdefault("time_limit", timed_out[0])
    fate.reason = next((reason for reason in get_args(StopReason) if reason in reasons), None)
    told = [reasons[fate.reason]] if fate.reason and reasons[fate.reason] not in evidence[:2] else []
    return Detection(
        fate=fate,
        certainty="proven" if logs.core_was_interrupted else "inferred",
        proof=evidence[:2] + told,
    )


def _lost_a_provider_first(logs: Account) -> bool:
    """A cancel ends providers too, so their loss is its effect unless the order shows otherwise."""
    if not (logs.losses or logs.start_failure):
        return False
    calls = logs.all(lambda log: log.errors.logged_losses)
    was_serving = any(logs.is_before_the_stop(call.evidence[0]) for call in calls)
    exits = [end for end in logs.dead_plugins() if end.signal not in _CANCEL_SIGNALS and was_serving]
    # Core had already told of the loss and exited.
    endings = [] if logs.core_was_interrupted else [end for end in logs.endings if end.exit_code == 1]
    return any(
        map(logs.is_before_the_stop, [end.evidence for end in exits] + [end.evidence for end in endings])
    )


def killed(logs: Account) -> Detection | None:
    if ending := logs.core_death:
        victim = Victim(pid=ending.pid, signal=fatal_signal(ending), exit_code=ending.exit_code)
        victim.role = "core" if ending.names_core or logs.activity else None
        proven, proof, symptoms = ending.names_core and ending.signal is not None, ending.evidence, []
        if ending.wrapper and ending.signal:
            victim.role, victim.wrapper, proven = "wrapper", ending.wrapper, True
    elif end := next((end for end in logs.dead_plugins() if end.signal), None):
        if logs.core_refused_a_plugin or (logs.start_failure and end.signal in BAD_BINARY_SIGNALS):
            return None
        victim, proven, proof, symptoms = _exited(logs, end), bool(logs.losses), end.evidence, logs.first_loss
    else:
        return None
    if victim.signal == UNNAMED_SIGNAL:
        victim.signal, proven = None, False
    may_be_oom = victim.signal in ("SIGKILL", None)
    alibi: NotOomReason | None = "not_in_saved_log" if logs.has_system_log else None
    fate = Killed(oom_alibi=alibi if may_be_oom else "other_signal")
    # A CI system kills what outlives its cancel.
    if (
        ending
        and any(stop.file == proof.file for stop in logs.interrupts)
        and not logs.is_before_the_stop(proof)
    ):
        fate.cancel, symptoms = Cancel(), logs.interrupts[:1]
    return Detection(
        fate=fate,
        certainty="proven" if proven else "inferred",
        victim=victim,
        proof=[proof],
        symptoms=symptoms,
        gaps=_kernel_log_gap(logs) if may_be_oom else [],
    )


def failed_to_start(logs: Account) -> Detection | None:
    if (problem := logs.start_failure) is None:
        return None
    named = problem.provider
    exits = [
        end for end in logs.dead_plugins() if end.provider and (not named or named.name == end.provider.name)
    ]
    end = exits[0] if len({end.provider for end in exits}) == 1 else None
    fate, proof = failed_start(logs, end.signal if end else None)
    return Detection(
        fate=fate,
        certainty="proven",
        victim=_exited(logs, end) if end else provider_victim(logs.complete(named)),
        proof=proof + ([end.evidence] if end and end.evidence not in proof else []),
    )


def vanished(logs: Account) -> Detection | None:
    end = next(iter(logs.dead_plugins()), None)
    if not logs.losses and end is None:
        return None
    named = next((loss.provider for loss in logs.losses if loss.provider), None)
    return Detection(
        fate=Vanished(rpc=next((call.rpc for call in calls_in_logs(logs) if call.rpc), None)),
        certainty="proven" if end else "inferred",
        victim=_exited(logs, end) if end else provider_victim(logs.complete(named)),
        proof=([end.evidence] if end else []) + (logs.losses[0].evidence if logs.losses else []),
        gaps=_kernel_log_gap(logs) + ([] if logs.has_tf_log else [Gap("tf_log_not_given")]),
    )


def _exited(logs: Account, end: PluginExit) -> Victim:
    victim = provider_victim(logs.complete(end.provider))
    victim.pid, victim.signal, victim.exit_code = end.pid, end.signal, end.exit_code
    return victim


def _kernel_log_gap(logs: Account) -> list[Gap]:
    return [] if logs.has_system_log else [Gap("kernel_log_not_given")]
