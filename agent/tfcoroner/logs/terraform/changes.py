"""Follows every change of a run as its output passes, in bounded memory."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from tfcoroner.logs.syntax import records
from tfcoroner.logs.syntax.addresses import ADDRESS
from tfcoroner.logs.syntax.colours import without_colour
from tfcoroner.logs.syntax.lines import PrefixStripper
from tfcoroner.logs.terraform.progress_lines import (
    PROGRESS_WORDS,
    REMOTE_RUN,
    Activity,
    ProgressLine,
    parse_applied,
    parse_progress,
)
from tfcoroner.model.incident import rfc3339
from tfcoroner.model.recovery import Action, ResourceChange, SeenChanges
from tfcoroner.model.trace import TimedChange

MAX_CHANGES = 50_000
MAX_IN_FLIGHT = 2_000
MAX_CHARACTERS = 16 << 20
"""Of all the finished changes' addresses and IDs together."""
MAX_NAME = 2048
"""Of one address, or one ID."""
MAX_GAPS = 4
MAX_PLANNED = 10_000

NOT_FOLLOWED = "The run's standard output was not seen."
OUTPUT_LOST = "Part of the run's output was not seen."
TOO_MANY_AT_ONCE = f"Over {MAX_IN_FLIGHT:,} changes were unfinished at once."
OVERLONG = f"An address had over {MAX_NAME:,} characters."

_ACTIONS: dict[Activity, Action] = {"create": "create", "update": "update", "delete": "delete"}
_OF_NOTE = re.compile(rf": (?:{PROGRESS_WORDS}|\d+ (?:to |added|imported|destroyed)|Plan to )")
_ENDS_A_HEADING = re.compile(r" be (?:created|updated|destroyed|replaced)")
_HEADING = re.compile(
    rf"# (?P<address>{ADDRESS}) (?:is tainted, so (?:it )?)?(?:will|must) be (?P<verb>[a-z]+)"
    rf"|(?P<in_json>{ADDRESS}): Plan to (?P<action>create|update|delete|replace)"
)
_PLANNED = {"created": "create", "updated": "update", "destroyed": "delete", "replaced": "replace"}
_RECORDS_OF_NOTE = ("apply_", "refresh_start", "change_summary", "planned_change")
_REMOTE_RUN = re.compile(REMOTE_RUN)
_TO_ADD = re.compile(r"Plan: (?:\d+ to import, )?(\d{1,9}) to add")


def is_whole_plan(actions: Iterable[str], to_add: int) -> bool:
    """Whether the plan's headings name as many new objects as its totals count."""
    return sum(action in ("create", "replace") for action in actions) == to_add


class Begun(NamedTuple):
    address: str
    activity: Activity
    id: str | None
    time: float | None


class ChangeList:
    """The changes of one run, from its parsed lines. Times are on whichever clock the caller uses."""

    def __init__(self) -> None:
        self.last_progress: float | None = None
        """When work on a resource last began or finished. A "Still creating..." is not progress."""
        self.revision = 0
        """It rises whenever `seen` has something new."""
        self.characters = 0
        self.saw_progress = False
        self.on_finish: Callable[[TimedChange], None] | None = None
        # An address can have several deposed objects, and all of them can be on their way out.
        self._begun: dict[tuple[str, Activity], list[Begun]] = {}
        self._begun_count = 0
        self._finished: list[ResourceChange] = []
        self._room = MAX_CHANGES
        self._unlisted = 0
        self._gaps: list[str] = []

    @property
    def in_flight(self) -> list[Begun]:
        """Oldest first. It includes reads of data sources."""
        return [one for same in self._begun.values() for one in same]

    @property
    def unfinished_times(self) -> list[TimedChange]:
        changes = (one for one in self.in_flight if one.activity in _ACTIONS)
        return [TimedChange(one.address, _ACTIONS[one.activity], one.time, None) for one in changes]

    @property
    def listed_count(self) -> int:
        return len(self._finished)

    @property
    def last_finished(self) -> list[ResourceChange]:
        return self._finished[-1:]

    def note(self, line: ProgressLine, time: float | None = None) -> None:
        self.saw_progress = True
        if line.phase != "still":
            self.last_progress = time
        if line.activity == "refresh":
            return
        if len(line.address) > MAX_NAME:
            self.note_gap(OVERLONG)
            return
        self.revision += line.phase != "still" and line.activity in _ACTIONS
        resource_id = line.id if line.id and len(line.id) <= MAX_NAME else None
        if line.phase == "done":
            self._finish(line.address, line.activity, resource_id, time)
        elif line.phase == "begun":
            self._begin(Begun(line.address, line.activity, resource_id, time))
        elif (line.address, line.activity) not in self._begun:
            self._begin(Begun(line.address, line.activity, None, None))

    def note_saved(self, count: int) -> None:
        """A command has saved its changes. Any before those are of an earlier one, which did not say so."""
        self.revision += 1
        unlisted = min(count, self._unlisted)
        self._unlisted -= unlisted
        for _ in range(min(count - unlisted, len(self._finished))):
            self.characters -= _characters(self._finished.pop())

    def note_gap(self, why: str = OUTPUT_LOST) -> None:
        if why not in self._gaps and len(self._gaps) < MAX_GAPS:
            self._gaps.append(why)
            self.revision += 1

    def stop_growing(self) -> None:
        """From now on finished changes are only counted, to spare memory."""
        self._room = 0

    def seen(self, wall_offset: float = 0.0) -> SeenChanges:
        """A copy that another thread may read. `wall_offset` turns the caller's times into the epoch's."""
        unfinished = [
            ResourceChange(
                address=one.address,
                action=_ACTIONS[one.activity],
                status="unfinished",
                id=one.id,
                began=None if one.time is None else rfc3339(one.time + wall_offset),
            )
            for one in self.in_flight
            if one.activity in _ACTIONS
        ]
        return SeenChanges(
            finished=list(self._finished),
            unfinished=unfinished,
            unlisted=self._unlisted,
            gaps=list(self._gaps),
            saw_progress=self.saw_progress,
        )

    def _begin(self, begun: Begun) -> None:
        key = begun.address, begun.activity
        same = self._begun.get(key, [])
        if any(one.id == begun.id for one in same):
            return
        if self._begun_count < MAX_IN_FLIGHT:
            self._begun[key] = [*same, begun]
            self._begun_count += 1
        elif begun.activity in _ACTIONS:
            self.note_gap(TOO_MANY_AT_ONCE)

    def _finish(self, address: str, activity: Activity, resource_id: str | None, time: float | None) -> None:
        began = None
        if same := self._begun.get((address, activity)):
            begun = same.pop(0)
            began = begun.time
            self._begun_count -= 1
            # A delete names its ID only as it begins, and does not say which of several has ended.
            resource_id = resource_id or (None if same else begun.id)
            if same:
                same[:] = [one._replace(id=None) for one in same]
            else:
                del self._begun[address, activity]
        elif activity in _ACTIONS:
            self.note_gap()
        if activity not in _ACTIONS:
            return
        if self.on_finish:
            self.on_finish(TimedChange(address, _ACTIONS[activity], began, time))
        if self._unlisted or len(self._finished) >= self._room or self.characters > MAX_CHARACTERS:
            self._unlisted += 1
            return
        change = ResourceChange(address=address, action=_ACTIONS[activity], status="finished", id=resource_id)
        self._finished.append(change)
        self.characters += _characters(change)


class ChangeReader(ChangeList):
    """Reads a live run's output, plain or -json. Python sees only the lines that report progress."""

    def __init__(self) -> None:
        super().__init__()
        self._peeler = PrefixStripper()
        self._refreshed = self._created = self._to_add = 0
        self._saw_plan = self._is_remote = False
        self._planned: dict[str, str] = {}

    @property
    def resource_count(self) -> int | None:
        """Those that the run refreshed or is to add. A saved plan's apply shows too few to count."""
        return self._refreshed + max(self._created, self._to_add) if self._refreshed or self._to_add else None

    def feed(self, lines: str, time: float) -> None:
        """Takes any number of whole lines, with or without colours."""
        lines = without_colour(lines)
        if not (self._saw_plan or self._finished):
            self._is_remote = self._is_remote or _REMOTE_RUN.search(lines) is not None
            self._read_lines_with(_ENDS_A_HEADING, lines, time)
        self._read_lines_with(_OF_NOTE, lines, time)

    def seen(self, wall_offset: float = 0.0) -> SeenChanges:
        seen = super().seen(wall_offset)
        seen.saw_plan, seen.is_remote = self._saw_plan, self._is_remote
        if self._saw_plan and is_whole_plan(self._planned.values(), self._to_add):
            seen.planned = dict(self._planned)
        return seen

    def _read_lines_with(self, words: re.Pattern[str], lines: str, time: float) -> None:
        position = 0
        while found := words.search(lines, position):
            start = lines.rfind("\n", position, found.start()) + 1 or position
            end = lines.find("\n", found.end())
            position = len(lines) if end < 0 else end + 1
            text = lines[start:position].rstrip()
            read = self._read if words is _OF_NOTE else self._read_heading
            # A filter such as `ts` may have put something before the line.
            if not read(text, time) and (peeled := self._peeler.peel(text)).box is None:
                read(peeled.text, time)

    def _read_heading(self, text: str, time: float) -> bool:
        heading = _HEADING.match(text.lstrip())
        action = heading and (heading["action"] or _PLANNED.get(heading["verb"]))
        if heading and action and len(self._planned) < min(MAX_PLANNED, self._room):
            address = heading["address"] or heading["in_json"]
            if len(address) <= MAX_NAME and address not in self._planned:
                self._planned[address] = action
                self.characters += len(address)
        return heading is not None

    def _read(self, text: str, time: float) -> bool:
        if text.startswith("{"):
            record = records.decode(text)
            if not records.text_at(record, "type").startswith(_RECORDS_OF_NOTE):
                return True
            text = records.text_at(record, "@message")
        if line := parse_progress(text):
            self.note(line, time)
            self._refreshed += line.activity == "refresh"
            self._created += line.activity == "create" and line.phase == "done"
        elif (count := parse_applied(text)) is not None:
            self.note_saved(count)
        elif planned := _TO_ADD.match(text):
            self._saw_plan, self._to_add = True, int(planned[1])
            self.revision += 1
        else:
            return self._read_heading(text, time)
        return True


def _characters(change: ResourceChange) -> int:
    return len(change.address) + len(change.id or "")
