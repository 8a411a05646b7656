"""The page that says what killed the jobs, with its chart by day."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple
from urllib.parse import urlencode

from tfcoroner.model.summary import DayCount, DeathGroup, Summary
from tfcoroner.outlets.reports.pages import render_page
from tfcoroner.outlets.text import summary as words

MAX_GROUPS = MAX_VERSIONS = 200
_MAX_LABELS = 8
_BAR_SHARE = 0.7


class DayBar(NamedTuple):
    """Its place and size are percentages of the chart."""

    figures: DayCount
    middle: float
    width: float
    height: float
    is_labelled: bool


def render_summary_page(summary: Summary | None, typed: Mapping[str, str], error: str | None = None) -> str:
    def url(path: str, **filters: str | None) -> str:
        given = {"since": summary and summary.since, "project": typed.get("project"), **filters}
        return f"{path}?{urlencode({name: value for name, value in given.items() if value})}"

    def group_url(group: DeathGroup) -> str:
        if group.signature:
            return url("/", signature=group.signature)
        return url("/", cause=group.cause) if group.incident else url("/runs", outcome="crashed")

    def day_url(day: str) -> str:
        assert summary
        return url("/", since=max(day, summary.since), until=day)

    return render_page(
        "summary.html",
        summary=summary,
        typed=typed,
        error=error,
        bars=_bars(summary.days) if summary else [],
        words=words,
        group_url=group_url,
        day_url=day_url,
        max_groups=MAX_GROUPS,
        max_versions=MAX_VERSIONS,
    )


def _bars(days: Sequence[DayCount]) -> list[DayBar]:
    most, room = max([1, *(day.deaths for day in days)]), 100 / max(1, len(days))
    every = -(-len(days) // _MAX_LABELS)
    return [
        DayBar(
            day,
            middle=round((at + 0.5) * room, 2),
            width=round(room * _BAR_SHARE, 2),
            height=round(100 * day.deaths / most, 2),
            is_labelled=(len(days) - 1 - at) % every == 0,
        )
        for at, day in enumerate(days)
    ]
