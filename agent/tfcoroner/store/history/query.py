"""What a listing of runs, or of root modules, asks for and gets."""

import re
from collections.abc import Iterable, Mapping
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from tfcoroner.errors import UserError
from tfcoroner.model.capacity import Capacity, RunSeries
from tfcoroner.model.past_run import OUTCOMES, RUN_ID, PastRun
from tfcoroner.store.query import Filters

RUN_FILTERS = (
    "project",
    "directory",
    "workspace",
    "command",
    "outcome",
    "cause",
    "provider",
    "since",
    "until",
)
MODULE_FILTERS = ("project", "directory", "workspace")
_CURSOR = re.compile(rf"({RUN_ID})\.([0-9]{{1,15}})")

Place = tuple[int, str]
"""A run's time in milliseconds, and its id. A listing goes from the greatest to the least."""


class RunFilters(Struct, kw_only=True, frozen=True):
    names: dict[str, str] = {}
    """By filter, the value that a run must have."""
    since_ms: int = 0
    until_ms: int = 1 << 62
    by_part: bool = False
    """Any part of a root module's name will do, in any case. The pages ask so."""

    @classmethod
    def parse(cls, typed: Mapping[str, str | None], *, by_part: bool = False) -> "RunFilters":
        shared = Filters.parse(typed)
        given = {
            name: (typed.get(name) or "").strip().encode(errors="replace").decode() for name in RUN_FILTERS
        }
        if (outcome := given["outcome"].lower()) not in ("", *OUTCOMES):
            raise UserError(f"No run has the outcome {outcome[:40]!r}. Use one of: {', '.join(OUTCOMES)}.")
        directory = given["directory"]
        names = {
            "project": shared.project,
            # As a shell completes it.
            "directory": directory.removeprefix("./").rstrip("/") or directory[:1],
            "workspace": given["workspace"],
            "command": given["command"].lower(),
            "outcome": outcome,
            "cause": shared.cause,
            "provider": " ".join(filter(None, [shared.provider or shared.role, shared.version])),
        }
        return cls(
            names={name: value for name, value in names.items() if value},
            since_ms=shared.since_ms or 0,
            until_ms=1 << 62 if shared.until_ms is None else shared.until_ms,
            by_part=by_part,
        )

    @property
    def tags(self) -> set[str]:
        return {f"{name}:{value}" for name, value in self.names.items()}

    def matches(self, typed: str, name: str | None) -> bool:
        return typed.casefold() in str(name or "").casefold() if self.by_part else typed == name

    def before(self, place: Place | None) -> "RunFilters":
        return replace(self, until_ms=min(self.until_ms, place[0])) if place else self

    def admits(self, run: PastRun) -> bool:
        return self.since_ms <= place_of(run)[0] <= self.until_ms and self.tags <= tags_of(run)


class RunPage(Struct):
    runs: list[PastRun] = []
    next: str | None = None
    notices: list[str] = []

    @classmethod
    def cut(cls, newest_first: Iterable[PastRun], after: Place | None, limit: int) -> "RunPage":
        runs = list(islice((run for run in newest_first if not after or place_of(run) < after), limit + 1))
        time_ms, run_id = place_of(runs[limit - 1]) if len(runs) > limit else (0, "")
        return cls(runs[:limit], f"{run_id}.{time_ms}" if run_id else None)

    def public(self) -> dict[str, object]:
        return {"runs": self.runs, "next": self.next}


class Ranking(Struct):
    """The root module that will run out of memory next comes first."""

    root_modules: list[Capacity] = []
    total: int = 0
    """With those that are not on this page."""
    series: list[RunSeries] = []
    """For each root module, if they were asked for."""
    notices: list[str] = []

    def public(self) -> dict[str, object]:
        return {"root_modules": self.root_modules, "total": self.total}


def place_of(run: PastRun) -> Place:
    return round(run.timestamp * 1000), run.id


def parse_cursor(cursor: str | None) -> Place | None:
    if not cursor:
        return None
    if not (parts := _CURSOR.fullmatch(cursor)):
        raise UserError("The cursor is not valid. Pass `next` from the previous page, unchanged.")
    return int(parts[2]), parts[1]


def tags_of(run: PastRun) -> set[str]:
    """All that a filter can find it by."""
    names = ("project", "directory", "workspace", "command", "outcome", "cause")
    providers = (*run.provider_processes, *(f"{name} {at}" for name, at in run.provider_versions.items()))
    tags = {f"{name}:{value}" for name in names if (value := getattr(run, name))}
    return tags | {f"provider:{provider.lower()}" for provider in providers}
