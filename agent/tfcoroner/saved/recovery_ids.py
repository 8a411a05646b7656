"""Takes from a job's log the IDs that its incident does not keep, because they may be secrets."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from tfcoroner.errors import UserError
from tfcoroner.model.recovery import ResourceChange
from tfcoroner.redaction.spans import MARKER_START

_Ids = defaultdict[tuple[str, str], set[str]]


def lacks_id(change: ResourceChange) -> bool:
    return change.id_left_out or MARKER_START in (change.id or "")


def with_ids_from_logs(
    stored: Sequence[ResourceChange], runs: Sequence[Sequence[ResourceChange]]
) -> list[ResourceChange]:
    """`runs` has the changes of each run in the logs. An ID is taken only if those that fit agree on it."""
    kept = _ids([change for change in stored if not lacks_id(change)])
    fitting = [change for run in runs if _agree(kept, _ids(run)) for change in run]
    if stored and {change.address for change in stored}.isdisjoint(change.address for change in fitting):
        raise UserError("These logs are not that incident's: their changes differ from its own.")
    printed = _ids(fitting)

    def completed(change: ResourceChange) -> ResourceChange:
        ids = printed[change.address, change.action]
        if lacks_id(change) and len(ids) == 1:
            return replace(change, id=next(iter(ids)), id_left_out=False)
        return change

    return list(map(completed, stored))


def unseen_changes(
    stored: Sequence[ResourceChange], runs: Sequence[Sequence[ResourceChange]]
) -> list[ResourceChange]:
    """Returns the changes that only the log has. Of several runs, any might be the incident's."""
    known = {(change.address, change.action) for change in stored}
    return [one for one in runs[0] if (one.address, one.action) not in known] if len(runs) == 1 else []


def _ids(changes: Sequence[ResourceChange]) -> _Ids:
    ids: _Ids = defaultdict(set)
    for change in changes:
        if change.id:
            ids[change.address, change.action].add(change.id)
    return ids


def _agree(one: _Ids, other: _Ids) -> bool:
    return all(one[key] & other[key] for key in one.keys() & other.keys())
