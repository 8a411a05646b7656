"""What both reports say about an incident, as plain text. What is not known is left out."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from tfcoroner.model.incident import History, Incident, Moment, Process
from tfcoroner.model.verdict import Call, Evidence, OomKill, Panic
from tfcoroner.outlets.reports.wording import (
    SOURCES,
    TOOLS,
    date_and_time,
    joined,
    label,
    seconds_between,
)
from tfcoroner.phrases import duration, size

MAX_PROCESSES = 200
_MAX_INDENT = 8
_MOMENTS_BEFORE_DEATH = 4
_LIMIT_NOTES = {"cgroup": "of its cgroup", "process": "on what each process reserves"}
_PROCESS_LIMIT = (
    "The limit counts the memory that one process reserves or asks for, and a peak counts the memory that is"
    " in use. So a process can be refused when its peak is far below the limit. A peak can also be above the"
    " limit: the whole run has several processes, and `ulimit -d` does not count a program's own pages."
)


class Fact(NamedTuple):
    name: str
    value: str
    note: str = ""


class TreeRow(NamedTuple):
    depth: int
    process: Process
    is_victim: bool
    had_finished: bool


def headline_facts(incident: Incident) -> list[Fact]:
    victim, memory, sender = incident.victim, incident.memory, incident.sender
    facts = []
    if victim:
        facts.append(Fact("Victim", victim_name(incident), joined(_pid(victim.pid))))
        by = f"sent by {sender.comm}, pid {sender.pid}" if sender else ""
        facts.append(Fact("Ended with", ending(victim.signal, victim.exit_code), by))
        if victim.peak_rss_bytes:
            whole = f"whole run: {size(memory.peak_bytes)}" if memory and memory.peak_bytes else ""
            facts.append(Fact("Its peak memory", size(victim.peak_rss_bytes), whole))
    if memory and memory.refused_bytes:
        facts.append(Fact("It asked for", size(memory.refused_bytes), "refused, so not in the peak"))
    if memory and memory.limit_bytes:
        name = "Machine's memory" if memory.limit_scope == "global" else "Memory limit"
        facts.append(Fact(name, size(memory.limit_bytes), _LIMIT_NOTES.get(memory.limit_scope or "", "")))
    return [fact for fact in facts if fact.value]


def version_facts(incident: Incident) -> list[Fact]:
    run, victim, history = incident.run, incident.victim, incident.history
    facts = [Fact("Tool", joined(TOOLS.get(run.tool or ""), run.version))]
    if victim and (victim.provider_address or victim.provider):
        facts.append(
            Fact("Provider", joined(victim.provider_address or victim.provider, victim.provider_version))
        )
    facts += [
        Fact("Last version that ran well", joined(history and history.last_good_version)),
        Fact("Resource type", joined(incident.panic and incident.panic.resource_type)),
        Fact("Command", joined(run.command)),
        Fact("Exit status", joined(run.exit_code)),
    ]
    return [fact for fact in facts if fact.value]


def place_facts(incident: Incident) -> list[Fact]:
    """These name the runner and the job, so they stay out of text that is meant for a public tracker."""
    run, tf_log = incident.run, incident.tf_log
    levels = (tf_log.core and f"core {tf_log.core}", tf_log.provider and f"providers {tf_log.provider}")
    facts = [
        Fact("Command line", shlex.join(run.command_line)),
        Fact("Directory", joined(run.directory)),
        Fact("Workspace", joined(run.workspace)),
        Fact("Started", date_and_time(run.started) if run.started else ""),
        Fact("CI job", joined(run.ci.system, run.ci.project, run.ci.job, separator=" · ") if run.ci else ""),
        Fact("Job's address", joined(run.ci and run.ci.url)),
        Fact("Host", incident.host.name),
        Fact("User ID", joined(run.uid)),
        Fact("cgroup", joined(run.cgroup)),
        Fact("Container", joined(run.container_name, run.container, separator=" · ")),
        Fact("Pod", joined(run.namespace, run.pod, separator="/")),
        Fact("Log levels", joined(*levels, separator=", ") or "off", joined(tf_log.note)),
        Fact("Log settings", " ".join(f"{name}={value}" for name, value in tf_log.variables.items())),
        Fact("Log file", joined(tf_log.path)),
        Fact("Signature", joined(incident.signature)),
    ]
    return [fact for fact in facts if fact.value]


def victim_name(incident: Incident) -> str:
    victim, run = incident.victim, incident.run
    if victim is None or victim.role is None:
        return ""
    if victim.role == "core":
        return joined(TOOLS.get(run.tool or "", "core"), run.version)
    return joined("provider", victim.provider, victim.provider_version)


def ending(signal: str | None, exit_code: int | None) -> str:
    return signal or ("" if exit_code is None else f"exit status {exit_code}")


def times_seen(history: History) -> str:
    """`5 times`, or `5 times (3 in Terraform, 2 in OpenTofu)` where the same fault has several trackers."""
    parts = [f"{count} in {TOOLS.get(owner, owner)}" for owner, count in history.by_owner.items()]
    return joined(f"{history.occurrences} times", f"({', '.join(parts)})" if parts else None)


def recurrence(incident: Incident, *, is_recounted: bool = False) -> str:
    """A count that was stored with the incident is given with its date."""
    history = incident.history
    if history is None:
        return ""
    since = f" since {date_and_time(history.first_seen)}" if history.first_seen else ""
    if history.occurrences <= 1 and is_recounted:
        text = "No other stored incident has this signature."
    elif is_recounted:
        text = f"This has happened {times_seen(history)}{since}."
    else:
        text = f"When this was recorded, at {date_and_time(incident.time)}, "
        if history.occurrences <= 1:
            text += "no other stored incident had its signature."
        else:
            text += f"it had happened {times_seen(history)}{since}."
    if history.last_good_version:
        text += f" The last version of the provider that ran well here is {history.last_good_version}."
    return text


def call_text(call: Call) -> str:
    return joined(call.rpc, call.address or call.type, separator=" on ")


def memory_notes(incident: Incident) -> list[str]:
    notes = [_kill_text(kill) for kill in incident.oom_kills]
    if memory := incident.memory:
        if memory.limit_scope == "process":
            notes.append(_PROCESS_LIMIT)
        if (hog := memory.hog) and not hog.is_victim:
            notes.append(
                f"The largest process was not the victim, but {hog.name} (pid {hog.pid}), "
                f"at {size(hog.rss_bytes)}."
            )
        notes += [
            f"Provider {name} ran as {count} processes at once."
            for name, count in memory.provider_processes.items()
            if count > 1
        ]
    return notes


def _kill_text(kill: OomKill) -> str:
    killer = "The kernel" if kill.killer == "kernel" else kill.killer
    held = kill.anon_rss_bytes and f"which held {size(kill.anon_rss_bytes)} of anonymous memory"
    limit = f" of {size(kill.limit_bytes)}" if kill.limit_bytes else ""
    scope = {"cgroup": f"at a cgroup's limit{limit}", "global": "when the machine ran short", None: None}
    whom = joined(kill.comm, kill.pid and f"(pid {kill.pid})") or "a process"
    act = "The memory guard stopped" if kill.killer == "tfcoroner" else f"{killer} killed"
    return joined(f"{act} {whom}", held or None, scope[kill.scope], separator=", ") + "."


def panic_text(panic: Panic) -> str:
    message = panic.message + ("\n(The trace was cut short.)" if panic.cut_short else "")
    if panic.frame is None:
        return message
    place = joined(panic.frame.file, panic.frame.file and panic.frame.line, separator=":")
    return joined(f"{message}\n\n{panic.frame.function}", place, separator="\n    ")


def evidence_groups(evidence: list[Evidence]) -> list[tuple[str, str]]:
    """Neighbouring lines from one place go under one heading."""
    groups: list[list[Evidence]] = []
    for item in evidence:
        if groups and (groups[-1][0].source, groups[-1][0].file) == (item.source, item.file):
            groups[-1].append(item)
        else:
            groups.append([item])
    return [(_origin(group), "\n".join(item.text for item in group)) for group in groups]


def _origin(group: list[Evidence]) -> str:
    lines = [item.line for item in group if item.line is not None]
    numbers = f"line{'s' if len(lines) > 1 else ''} {joined(*lines, separator=', ')}" if lines else None
    return joined(label(group[0].source, SOURCES), group[0].file, numbers, separator=" · ")


def split_timeline(incident: Incident) -> tuple[list[Moment], list[Moment]]:
    """The early moments, which are mostly providers coming and going, and those around the death."""
    before = sum(moment.time < incident.time for moment in incident.timeline)
    early = before - _MOMENTS_BEFORE_DEATH if before > _MOMENTS_BEFORE_DEATH + 2 else 0
    return incident.timeline[:early], incident.timeline[early:]


def _had_finished(process: Process, incident: Incident) -> bool:
    """A provider that ended normally before the death, as each does several times in a run."""
    return (
        process.role == "provider"
        and process.exit_code == 0
        and (process.ended or incident.time) < incident.time
    )


def process_tree(incident: Incident) -> list[TreeRow]:
    """Parents come before their children. Past the limit, providers other than the victim give way."""
    victim = incident.victim
    suspects = [each for each in incident.processes if victim and each.pid == victim.pid]
    rows = [
        TreeRow(
            min(depth, _MAX_INDENT),
            process,
            bool(suspects) and process is suspects[-1],
            _had_finished(process, incident),
        )
        for depth, process in _walk(incident.processes)
    ]
    kept = sorted(range(len(rows)), key=lambda n: (not rows[n].is_victim, rows[n].process.role == "provider"))
    return [rows[index] for index in sorted(kept[:MAX_PROCESSES])]


def _walk(processes: list[Process]) -> Iterator[tuple[int, Process]]:
    pids = {process.pid for process in processes}
    children: dict[int | None, list[Process]] = {}
    for process in processes:
        children.setdefault(process.parent_pid if process.parent_pid in pids else None, []).append(process)
    # Reused pids can make a loop that no root leads to, so every family gets its turn.
    for parent in (None, *children):
        stack = [(0, process) for process in reversed(children.pop(parent, []))]
        while stack:
            depth, process = stack.pop()
            yield depth, process
            stack += [(depth + 1, child) for child in reversed(children.pop(process.pid, []))]


def process_name(process: Process) -> str:
    return (
        joined("provider", process.provider, process.provider_version) if process.provider else process.name
    )


def process_details(process: Process) -> str:
    lived = seconds_between(process.started, process.ended)
    inside = process.job_pid not in (None, process.pid)
    return joined(
        joined(_pid(process.pid), f"({process.job_pid} in the job)" if inside else None),
        f"peak {size(process.peak_rss_bytes)}" if process.peak_rss_bytes else None,
        None if lived is None or lived < 0 else f"lived {duration(lived)}",
        ending(process.signal, process.exit_code),
        separator=" · ",
    )


def _pid(pid: int | None) -> str | None:
    return None if pid is None else f"pid {pid}"
