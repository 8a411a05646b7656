"""What differs between two runs, among the things that move memory."""

from collections.abc import Sequence

from tfcoroner.model.capacity import RunDifference
from tfcoroner.model.past_run import PastRun
from tfcoroner.phrases import some

NOTABLE_SHARE = 0.1
"""A smaller change in the count of resources explains nothing."""
_MOVED_SHARE = 0.2


def changes_between(before: PastRun, after: PastRun) -> list[RunDifference]:
    """A run that was cut short may not have started all its processes, so only its gains count."""
    changes = new_versions(before, after)
    is_whole = after.is_comparable
    for provider in after.provider_processes | before.provider_processes:
        had, has = (run.provider_processes.get(provider, 0) for run in (before, after))
        if has > had or (has < had and is_whole):
            changes.append(
                RunDifference(kind="processes", provider=provider, before=str(had), after=str(has))
            )
    if before.resources is not None and after.resources is not None:
        gain = after.resources - before.resources
        if (abs(gain) if is_whole else gain) > NOTABLE_SHARE * before.resources:
            changes.append(
                RunDifference(kind="resources", before=str(before.resources), after=str(after.resources))
            )
    return changes


def new_versions(before: PastRun, after: PastRun) -> list[RunDifference]:
    pairs: dict[str | None, tuple[str | None, str | None]] = {
        provider: (before.provider_versions.get(provider), version)
        for provider, version in after.provider_versions.items()
    }
    pairs[None] = _core(before), _core(after)
    return [
        RunDifference(kind="version", provider=provider, before=had, after=has)
        for provider, (had, has) in pairs.items()
        if had and has and had != has
    ]


def changes_behind(before: PastRun, after: PastRun, moved_bytes: int) -> list[RunDifference]:
    """Those that could have moved the need so: a small provider's upgrade that came along is left out."""

    def could_explain(change: RunDifference) -> bool:
        if change.kind != "version" and (int(change.after) - int(change.before)) * moved_bytes < 0:
            return False
        if change.provider is None:
            return True
        # Core holds each provider's schema, so a provider can move core's memory as well as its own.
        had, has = (run.provider_peak_bytes.get(change.provider, 0) for run in (before, after))
        return (has - had) / moved_bytes >= _MOVED_SHARE or max(had, has) >= abs(moved_bytes)

    return list(filter(could_explain, changes_between(before, after))) if moved_bytes else []


def describe_changes(changes: Sequence[RunDifference]) -> str:
    """`aws went from 5.99.0 to 6.0.0 and the resources went from 80 to 300`."""
    clauses = list(map(_describe, changes))
    return " and ".join(clauses) if len(clauses) <= 2 else some(clauses)


def _describe(change: RunDifference) -> str:
    span = f"went from {change.before} to {change.after}"
    if change.kind == "resources":
        return f"the resources {span}"
    if change.kind == "version":
        return f"{change.provider or 'core'} {span}"
    if "0" in (change.before, change.after):
        return f"{change.provider} was {'added' if change.before == '0' else 'removed'}"
    return f"{change.provider} {span} processes (one for each alias)"


def _core(run: PastRun) -> str | None:
    return run.version and f"{run.tool or 'terraform'} {run.version}"
