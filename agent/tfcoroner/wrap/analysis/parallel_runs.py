"""Decides whose error or trace it was, when several runs wrote to one output and no exit status was seen.

Core prints its errors and traces just before it exits. So they belong to a run that ended then.
"""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from tfcoroner.model.incident import Run
from tfcoroner.model.run_record import RunRecord, Snapshot
from tfcoroner.wrap.analysis.attribution import last_seen
from tfcoroner.wrap.analysis.relayed_logs import TROUBLE
from tfcoroner.wrap.relay.handover import Piece

if TYPE_CHECKING:
    from tfcoroner.recording.conclude import Conclusion

MOMENT_SECONDS = 0.25
"""Text and an exit that are this close count as simultaneous."""
UNLOCK_SECONDS = 2.0
"""After its errors, core still releases the lock. A trace comes after that."""
MAX_BURSTS = 100


class Judged(NamedTuple):
    snapshot: Snapshot
    conclusion: "Conclusion"

    @property
    def is_in_doubt(self) -> bool:
        """Its conclusion rests only on text that another run may have written."""
        return self.conclusion.found.lacks("shared_output")


class _Burst(NamedTuple):
    """Output that begins with an error or a trace, up to the next pause."""

    first: float
    last: float
    text: bytes

    def may_be_from(self, record: RunRecord) -> bool:
        lasts = MOMENT_SECONDS if b"goroutine " in self.text else UNLOCK_SECONDS
        if record.ended is None or record.succeeded:
            return False
        return record.ended >= self.first - MOMENT_SECONDS and last_seen(record) <= self.last + lasts


class ParallelRuns:
    def __init__(self, snapshots: Sequence[Snapshot], output: Sequence[Piece]) -> None:
        mixed = [one.record for one in snapshots if one.output_is_mixed]
        bursts = [one for one in _bursts(output) if any(map(one.may_be_from, mixed))] if mixed else []
        self._bursts = bursts[-MAX_BURSTS:]

    def without_the_errors_of_others(self, snapshot: Snapshot) -> Snapshot:
        """Removes from the run's logs the errors that fit another run's end and not its own."""
        if not snapshot.output_is_mixed or snapshot.record.processes[0].status is not None:
            return snapshot
        logs = snapshot.logs
        for burst in self._bursts:
            if not burst.may_be_from(snapshot.record):
                logs = [
                    replace(log, pieces=[one.replace(burst.text, b"\n", 1) for one in log.pieces])
                    for log in logs
                ]
        return replace(snapshot, logs=logs)

    def suspects_by_death(self, runs: Sequence[Judged]) -> list[list[Judged]]:
        """For each death that no pid or status ties to a run, returns the runs that it may belong to."""
        deaths: list[list[Judged]] = []
        for run in (one for one in runs if one.conclusion.incident and one.snapshot.output_is_mixed):
            same = [death for death in deaths if any(self._read_one_death(run, other) for other in death)]
            deaths = [death for death in deaths if not any(death is one for one in same)]
            deaths.append([*chain(*same), run])
        untied = (death for death in deaths if all(run.is_in_doubt for run in death))
        return [list(filter(_ran_the_victim, death)) or death for death in untied]

    def _read_one_death(self, *pair: Judged) -> bool:
        victims = [run.conclusion.found.victim for run in pair]
        ours, theirs = ({one for one in self._bursts if one.may_be_from(run.snapshot.record)} for run in pair)
        are_apart = bool(ours and theirs) and ours.isdisjoint(theirs)
        return not are_apart and len({victim and victim.role for victim in victims}) == 1


def unnamed(suspects: Sequence[Judged]) -> Snapshot:
    """Returns a snapshot that stands for any one of these runs, and says only what is true of them all."""
    records = [one.snapshot.record for one in suspects]
    runs = [record.context.run for record in records]
    differing = [
        name
        for name in Run.__struct_fields__
        if any(getattr(run, name) != getattr(runs[0], name) for run in runs)
    ]
    run = replace(runs[0], **{name: getattr(Run(), name) for name in differing})
    context = replace(
        records[0].context, run=run, folder=records[0].context.folder if run.directory else None
    )
    record = RunRecord(
        key=records[0].key,
        context=context,
        processes=records[0].processes[:1],
        ended=records[0].ended,
        shares_output=True,
        sources_down=records[0].sources_down,
    )
    return replace(suspects[0].snapshot, record=record, samples=[], is_stand_in=True)


def _bursts(output: Sequence[Piece]) -> Iterator[_Burst]:
    bursts: list[list[Piece]] = []
    latest: dict[tuple[int, ...], list[Piece]] = {}
    for piece in output:
        burst = latest.get(piece.targets)
        if (
            burst
            and piece.time <= burst[-1].time + MOMENT_SECONDS
            and piece.time <= burst[0].time + UNLOCK_SECONDS
        ):
            burst.append(piece)
        elif found := TROUBLE.search(piece.data):
            from_its_line = piece.data[piece.data.rfind(b"\n", 0, found.start()) + 1 :]
            bursts.append([piece._replace(data=from_its_line)])
            latest[piece.targets] = bursts[-1]
    for burst in bursts:
        text = b"".join(piece.data for piece in burst)
        if whole_lines := text[: text.rfind(b"\n") + 1]:
            yield _Burst(burst[0].time, burst[-1].time, whole_lines)


def _ran_the_victim(run: Judged) -> bool:
    victim = run.conclusion.found.victim
    return victim is not None and victim.provider in run.snapshot.record.most_at_once
