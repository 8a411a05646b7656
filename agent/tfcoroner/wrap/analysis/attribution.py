"""Gives each piece of the command's output to the run that wrote it: by Terragrunt's prefix, or by time."""

import re
from collections import deque
from collections.abc import Callable, Iterable
from itertools import permutations

from tfcoroner.host.root_module import without_terragrunt_cache
from tfcoroner.logs.terraform.progress_lines import CHANGES, WORDS
from tfcoroner.model.run_record import CHANGING_COMMANDS, RunRecord
from tfcoroner.tracking.logs import NAMES
from tfcoroner.tracking.output import MAX_LINE_BYTES
from tfcoroner.tracking.process_tree import is_above, replaced_the_shell_of
from tfcoroner.tracking.run import NEVER, LiveRun
from tfcoroner.wrap.analysis.terragrunt import TerragruntLines, UnitLine
from tfcoroner.wrap.relay.handover import Piece

RELAY_DELAY_SECONDS = 1.0
"""A run's last words may be this long on their way through a script."""
TICK_SECONDS = 0.01
"""The kernel rounds a start down to this."""
FIRST_CHANGE_SECONDS = 0.25
"""A core needs at least this long to start its providers and begin a change in a cloud."""
RECENT_BYTES = 2 << 20
_PIECE_OVERHEAD_BYTES = 200
_CHANGE_WORDS = "|".join(re.escape(words) for words, (activity, _) in WORDS.items() if activity in CHANGES)
_CHANGE = f": (?:{_CHANGE_WORDS})".encode()
_UPWARDS = re.compile(r"^(?:\.\.?(?:/|$))+")


class _Writer:
    """A run, as one that may have written a piece."""

    def __init__(self, run: LiveRun) -> None:
        context = run.record.context
        self.run, self.started = run, run.record.processes[0].started
        self.under_terragrunt = any(one.comm.startswith("terragrunt") for one in context.ancestors)
        self.is_prefixed = self.took_json = False
        self.successor_started = NEVER

    @property
    def unit_folder(self) -> str:
        return without_terragrunt_cache(self.run.record.context.folder or "")

    def note_prefix(self) -> None:
        """Terragrunt prefixes all of a run's lines but those of -json, so the plain ones were its own."""
        self.is_prefixed, self.run.output.may_be_filtered = True, False
        self.run.output.is_mixed &= self.took_json

    def note_if_successor(self, other: "_Writer") -> None:
        """Polling notices an end late, perhaps after the script's next run has begun."""
        if (ended := self.run.record.ended) is None:
            return
        seen, starts = last_seen(self.run.record), NEVER
        if replaced_the_shell_of(other.run, self.run):
            # Its start is the shell's. The shell waited for this run, and only then called exec.
            other.started = max(other.started, min(ended, seen + FIRST_CHANGE_SECONDS))
            starts = max(other.started, ended) if self.may_have_lost_changes else other.started
        elif other.started > max(self.started, seen - TICK_SECONDS):
            starts = other.started
        self.successor_started = min(self.successor_started, starts + 2 * TICK_SECONDS)

    def calls(self, other: "_Writer") -> bool:
        return is_above(self.run, other.run) and not replaced_the_shell_of(self.run, other.run)

    def was_writing(self, earliest: float, latest: float) -> bool:
        ended = self.run.record.ended
        until = NEVER if ended is None else min(ended + RELAY_DELAY_SECONDS, self.successor_started)
        return self.started <= latest and earliest <= until

    @property
    def may_have_lost_changes(self) -> bool:
        record = self.run.record
        return not record.succeeded and record.context.run.command in CHANGING_COMMANDS


class Attribution:
    def __init__(self, is_the_command: Callable[[LiveRun], bool]) -> None:
        self._is_the_command = is_the_command
        self._writers: dict[str, _Writer] = {}
        self._command: LiveRun | None = None
        self._parsers: dict[str, TerragruntLines] = {}
        self._unfinished: dict[str, bytes] = {}
        self._last_times: dict[str, float] = {}
        self._unit_names: dict[str, str] = {}
        """For each unit's folder, what Terragrunt calls it."""
        self._recent: deque[Piece] = deque()
        self._recent_bytes = 0
        self._forgotten: dict[tuple[int, ...], Piece] = {}

    def follow(self, runs: Iterable[LiveRun]) -> None:
        """Call it before `give`, with every run that is still held."""
        old, self._writers = self._writers, {}
        for run in runs:
            self._writers[run.record.key] = writer = old.get(run.record.key) or _Writer(run)
            writer.run = run
        writers = sorted(self._writers.values(), key=lambda one: one.started)
        self._command = next((one.run for one in writers if self._is_the_command(one.run)), None)
        for one, other in permutations(writers, 2):
            one.note_if_successor(other)

    def give(self, piece: Piece) -> None:
        self._remember(piece)
        name = NAMES[piece.targets]
        if self._command:
            self._command.logs.take_relayed(name, piece.data, piece.time, piece.lost_before)
            return
        live = self._writers_of(piece)
        previous, self._last_times[name] = self._last_times.get(name, 0.0), piece.time
        if piece.lost_before:
            self._unfinished.pop(name, None)
            losers = [one for one in self._writers.values() if one.was_writing(previous, piece.time)]
            for writer in _without_own_file(name, losers):
                writer.run.logs.take_relayed(name, b"", piece.time, piece.lost_before)
        if any(writer.under_terragrunt for writer in live or self._writers.values()):
            self._give_by_line(name, piece, live)
        else:
            _hand_over(_without_own_file(name, live), name, piece.data, piece.time)

    def recent(self, since: float) -> list[Piece]:
        """The last of the output, for a core that ended before it was seen."""
        gaps = [piece for piece in self._forgotten.values() if piece.time >= since]
        return gaps + [piece for piece in self._recent if piece.time >= since]

    def _writers_of(self, piece: Piece) -> list[_Writer]:
        """On a busy machine, an apply's last lines may be read long after its end, or after its retry began.

        A retry's first lines often seem as late, so a run that is over shares only in a piece with a change.
        """
        latest = self._writing(piece.time, piece.time)
        possible = self._writing(piece.time - piece.waited, piece.time)
        is_at_stake = any(one.may_have_lost_changes for one in possible if one not in latest)
        return possible if not latest or (is_at_stake and re.search(_CHANGE, piece.data)) else latest

    def _give_by_line(self, name: str, piece: Piece, live: list[_Writer]) -> None:
        *lines, rest = (self._unfinished.get(name, b"") + piece.data).split(b"\n")
        self._unfinished[name] = rest[:MAX_LINE_BYTES]
        parser = self._parsers.setdefault(name, TerragruntLines())
        by_unit: dict[str | None, list[_Writer]] = {}
        for line in lines:
            parsed = parser.parse(line + b"\n")
            if parsed is None:
                # Terragrunt passes -json output on as it is.
                is_json = line.startswith(b'{"@')
                takers = [one for one in live if is_json or not one.is_prefixed]
                for writer in takers:
                    writer.took_json |= is_json
                _hand_over(_without_own_file(name, takers), name, line + b"\n", piece.time)
            elif parsed.is_cores:
                if parsed.unit not in by_unit:
                    by_unit[parsed.unit] = self._of_unit(parsed, piece.time, live)
                _hand_over(by_unit[parsed.unit], name, parsed.text, piece.time)

    def _of_unit(self, line: UnitLine, time: float, live: list[_Writer]) -> list[_Writer]:
        begun = [one for one in self._writers.values() if one.under_terragrunt and one.started <= time]
        if line.unit and (folder := self._folder_named(line.unit, {one.unit_folder for one in begun})):
            takers = [max((one for one in begun if one.unit_folder == folder), key=lambda one: one.started)]
        else:
            # The only unit has no name. Nor does a folder show its unit, if the cache is kept elsewhere.
            takers = [one for one in live if one.under_terragrunt and one.unit_folder not in self._unit_names]
            if line.unit:
                takers = [one for one in takers if one.unit_folder == one.run.record.context.folder]
        for writer in takers:
            writer.note_prefix()
        return takers

    def _folder_named(self, unit: str, folders: set[str]) -> str | None:
        """`vpc` ends both /live/vpc and /live/prod/vpc, but the second has a longer name of its own."""
        ending = "/" + _UPWARDS.sub("", without_terragrunt_cache(unit)).strip("/")
        fitting = [
            folder
            for folder in folders
            if folder.endswith(ending) and len(self._unit_names.get(folder, "")) <= len(ending)
        ]
        if folder := min(fitting, key=len, default=None):
            self._unit_names[folder] = ending
        return folder

    def _writing(self, earliest: float, latest: float) -> list[_Writer]:
        writing = [writer for writer in self._writers.values() if writer.was_writing(earliest, latest)]
        # Core takes longer than this to print anything.
        writing = [one for one in writing if one.started + 2 * TICK_SECONDS < latest] or writing
        # What a provisioner's Terraform prints reaches the job as the output of the core above it.
        return [one for one in writing if not any(other.calls(one) for other in writing)]

    def _remember(self, piece: Piece) -> None:
        self._recent.append(piece)
        self._recent_bytes += len(piece.data) + _PIECE_OVERHEAD_BYTES
        while self._recent_bytes > RECENT_BYTES:
            oldest = self._recent.popleft()
            self._recent_bytes -= len(oldest.data) + _PIECE_OVERHEAD_BYTES
            earlier = self._forgotten.get(oldest.targets)
            lost = len(oldest.data) + (earlier.lost_before if earlier else 0)
            self._forgotten[oldest.targets] = Piece(oldest.targets, oldest.time, b"", lost)


def last_seen(record: RunRecord) -> float:
    core = record.processes[0]
    return (core.status is not None and core.ended) or core.last_alive


def _without_own_file(name: str, writers: list[_Writer]) -> list[_Writer]:
    return [writer for writer in writers if not writer.run.logs.reads_from_a_file(name)]


def _hand_over(writers: list[_Writer], name: str, data: bytes, time: float) -> None:
    for writer in writers:
        writer.run.output.is_mixed |= len(writers) > 1
        writer.run.logs.take_relayed(name, data, time)
