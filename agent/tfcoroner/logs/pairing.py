"""Finds the same run in several logs, such as its output, its standard error and its TF_LOG.

Logs rarely share a clock. But each holds its runs in order, so two logs are aligned as a diff aligns lines.
"""

from tfcoroner.logs.account import Account

MAX_COMPARED = 100
"""Only this many of the latest logs, and of the latest runs in each, are compared."""


def pair(sequences: list[list[Account]]) -> tuple[list[Account], set[Account]]:
    """Takes the runs of each log or lane. Returns each run once, in order, and the last run of each lane."""
    placed: list[list[Account]] = []
    places: dict[int, tuple[str, int]] = {}
    for runs in sorted(sequences, key=lambda runs: (runs[0].is_tf_log_alone, not runs[-1].shows_work)):
        matches = [(hosts, _align(hosts, runs)) for hosts in placed[-MAX_COMPARED:]]
        hosts_of: dict[int, tuple[list[Account], int]] = {}
        for hosts, pairs in sorted(matches, key=lambda match: -sum(fit for fit, _, _ in match[1])):
            hosts_of = {guest: (hosts, host) for _, host, guest in pairs} | hosts_of
        _add_strays(runs, hosts_of)
        following = None
        for index, run in reversed(list(enumerate(runs))):
            if index in hosts_of:
                hosts, host = hosts_of[index]
                following = hosts[host] = Account([*run.parts, *hosts[host].parts])
            elif following:
                # A run that only this log shows goes before the next one that both show.
                places[id(run.parts[0])] = following.file, following.first_line - 1
        if alone := [run for index, run in enumerate(runs) if index not in hosts_of]:
            placed.append(alone)
    in_order = sorted(
        (run for runs in placed for run in runs),
        key=lambda run: places.get(id(run.parts[0]), (run.file, run.first_line)),
    )
    return in_order, {runs[-1] for runs in placed}


def _add_strays(runs: list[Account], hosts_of: dict[int, tuple[list[Account], int]]) -> None:
    """One run may lose several providers, and TF_LOG=ERROR then looks like that of several runs."""
    for step, indexes in (-1, range(len(runs))), (1, range(len(runs))[::-1]):
        for index in indexes:
            later = runs[max(index, index + step)] if index + step in hosts_of else None
            if later and later.is_tf_log_alone and "log" not in later.stages and index not in hosts_of:
                hosts, host = hosts_of[index + step]
                if hosts[host].interrupts or _fit(hosts[host], runs[index]):
                    hosts_of[index] = hosts, host


def _align(hosts: list[Account], guests: list[Account]) -> list[tuple[int, int, int]]:
    """Returns the fit and both indexes of each pair, in the order-keeping match that fits best."""
    if hosts[0].label and guests[0].label and hosts[0].label != guests[0].label:
        return []
    if len(hosts) == len(guests) == 1 and guests[0].is_tf_log_alone and "log" not in hosts[0].stages:
        # Whoever gives one run's output and one run's TF_LOG means the same run.
        return [(1, 0, 0)] if _may_be_one_command(hosts[0], guests[0]) else []
    guest_range = range(len(guests))[-MAX_COMPARED:]
    best: list[tuple[int, list[tuple[int, int, int]]]] = [(0, [])] * (len(guest_range) + 1)
    for host in range(len(hosts))[-MAX_COMPARED:]:
        row = [best[0]]
        for column, guest in enumerate(guest_range):
            total, pairs = best[column]
            fit = _fit(hosts[host], guests[guest])
            # Of equal matches the first here wins, which is the one with the later runs.
            choices = [(total + fit, [*pairs, (fit, host, guest)])] if fit else []
            row.append(max([*choices, row[-1], best[column + 1]], key=lambda choice: choice[0]))
        best = row
    return best[-1][1]


def _fit(one: Account, other: Account) -> int:
    """How much speaks for these being the same run. It is 0 if they cannot be."""
    if not _may_be_one_command(one, other):
        return 0
    if (one.shows_work and other.shows_work) or ("log" in one.stages and "log" in other.stages):
        is_a_copy = one.file != other.file and _fingerprint(one) == _fingerprint(other)
        return 10 if is_a_copy or _one_ends_the_other(one, other) else 0
    ours, theirs = _clues(one), _clues(other)
    shared = ours.keys() & theirs.keys()
    if any(ours[kind].isdisjoint(theirs[kind]) for kind in shared - {"error", "call", "moment"}):
        return 0
    agreements = sum(not ours[kind].isdisjoint(theirs[kind]) for kind in shared)
    has_failed = other.losses or other.traces or (other.problems and not other.is_tf_log_alone)
    if has_failed and not agreements and (one.problems or one.traces or "closing" in one.stages):
        return 0
    return 1 + 2 * agreements + bool(one.operations and other.operations) + (bool(ours) == bool(theirs))


def _may_be_one_command(one: Account, other: Account) -> bool:
    folders = {run.command.folder for run in (one, other) if run.command} - {None}
    operations = one.operations & other.operations or not (one.operations and other.operations)
    return bool(operations) and len(folders) < 2


def _clues(run: Account) -> dict[str, set[object]]:
    """What the run shows of a failure, by kind. Two logs of one run have something of each kind in common."""
    exits = [end for part in run.parts for end in part.plugins.exits if not end.killed_by_core]
    deaths: set[object] = {"killed" if end.signal else "exited" for end in exits}
    if run.traces:
        deaths = {"core" if run.traces[0].role == "core" else "exited"}
    elif run.losses or run.start_failure:
        deaths = deaths or {"killed", "exited"}
    is_cut_off = run.stops_short and (run.work or any(part.plugins.running for part in run.parts))
    clues: dict[str, set[object]] = {
        "death": deaths,
        "trace": {trace.message for trace in run.traces if trace.role != "core"},
        "address": {loss.address for loss in run.losses if loss.address},
        "call": {loss.rpc for loss in run.losses if loss.rpc},
        "moment": {"start"} if run.start_failure else {"call"} if run.losses or run.traces else set(),
        "error": {problem.summary for problem in run.problems},
        "interrupt": {True} if run.core_was_interrupted else set(),
        "cut_off": {True} if is_cut_off else set(),
        "tool": {run.tool} if run.tool and deaths else set(),
    }
    return {kind: values for kind, values in clues.items() if values}


def _fingerprint(run: Account) -> object:
    """A job's log and a step's may both hold a run, behind different prefixes."""
    ids = run.parts[0].progress.changes.last_finished
    return run.activity and run.activity.text, ids, {problem.summary for problem in run.problems}


def _one_ends_the_other(one: Account, other: Account) -> bool:
    """A log that was rotated has a change's beginning in one file, and its end in the next."""
    ends = {name for run in (one, other) for part in run.parts for name in part.progress.stray_ends}
    return any(work.address in ends for work in (*one.work, *other.work))
