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
        hosts_of: dict[int, Account] = {}
        for hosts, pairs in sorted(matches, key=lambda match: -sum(fit for fit, _, _ in match[1])):
            for _, host, guest in pairs:
                if guest not in hosts_of:
                    hosts_of[guest] = hosts[host] = Account([*hosts[host].parts, *runs[guest].parts])
        # A run that only this log shows goes before the next one that the output shows too.
        following = None
        for index in reversed(range(len(runs))):
            following = hosts_of.get(index, following)
            if following and index not in hosts_of:
                places[id(runs[index].parts[0])] = following.file, following.first_line - 1
        if alone := [run for index, run in enumerate(runs) if index not in hosts_of]:
            placed.append(alone)
    in_order = sorted(
        (run for runs in placed for run in runs),
        key=lambda run: places.get(id(run.parts[0]), (run.file, run.first_line)),
    )
    return in_order, {runs[-1] for runs in placed}


def _align(hosts: list[Account], guests: list[Account]) -> list[tuple[int, int, int]]:
    """Returns the fit and both indexes of each pair, in the order-keeping match that fits best."""
    if hosts[0].unit and guests[0].unit and hosts[0].unit != guests[0].unit:
        return []
    are_alone = len(hosts) == len(guests) == 1
    guest_range = range(len(guests))[-MAX_COMPARED:]
    best: list[tuple[int, list[tuple[int, int, int]]]] = [(0, [])] * (len(guest_range) + 1)
    for host in range(len(hosts))[-MAX_COMPARED:]:
        row = [best[0]]
        for column, guest in enumerate(guest_range):
            total, pairs = best[column]
            fit = _fit(hosts[host], guests[guest], are_alone)
            # Of equal matches the first here wins, which is the one with the later runs.
            choices = [(total + fit, [*pairs, (fit, host, guest)])] if fit else []
            row.append(max([*choices, row[-1], best[column + 1]], key=lambda choice: choice[0]))
        best = row
    return best[-1][1]


def _fit(one: Account, other: Account, are_alone: bool) -> int:
    """How much speaks for these being the same run. It is 0 if they cannot be."""
    if one.operations and other.operations and one.operations.isdisjoint(other.operations):
        return 0
    if one.folder and other.folder and one.folder != other.folder and not (one.unit or other.unit):
        return 0
    if (one.shows_work and other.shows_work) or ("log" in one.stages and "log" in other.stages):
        return 8 if _fingerprint(one) == _fingerprint(other) or _one_ends_the_other(one, other) else 0
    if are_alone and other.is_tf_log_alone:
        return 1
    died = [bool(run.losses or run.traces or run.start_failure or _has_exits(run)) for run in (one, other)]
    errors = [{problem.summary for problem in run.problems} for run in (one, other)]
    agreements = (
        all(died),
        not errors[0].isdisjoint(errors[1]),
        one.core_was_interrupted and other.core_was_interrupted,
        bool(one.work) and one.stops_short and bool(other.first(lambda part: part.plugins.running)),
    )
    printed = [bool(run.first(lambda part: part.errors.count or part.has_crash)) for run in (one, other)]
    finished = one.succeeded and "closing" in one.stages
    if not any(agreements) and (
        (printed[0] and (printed[1] or died[1]))
        or (finished and (printed[1] or other.losses or other.traces))
    ):
        return 0
    return 1 + bool(one.operations and other.operations) + 2 * sum(agreements) + (any(died) == all(died))


def _has_exits(run: Account) -> bool:
    return any(not end.killed_by_core for part in run.parts for end in part.plugins.exits)


def _fingerprint(run: Account) -> object:
    """A job's log and a step's may both hold a run, behind different prefixes."""
    ids = run.parts[0].progress.changes.last_finished
    return run.activity and run.activity.text, ids, {problem.summary for problem in run.problems}


def _one_ends_the_other(one: Account, other: Account) -> bool:
    """A log that was rotated has a change's beginning in one file, and its end in the next."""
    ends = {name for run in (one, other) for part in run.parts for name in part.progress.stray_ends}
    return any(work.address in ends for work in (*one.work, *other.work))
