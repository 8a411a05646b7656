"""The page that ranks root modules, and the layout of each one's chart. Places are percentages."""

import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple
from urllib.parse import urlencode

from tfcoroner.capacity.changes import describe_changes
from tfcoroner.model.capacity import Capacity, Point
from tfcoroner.outlets.reports.chart import Mark
from tfcoroner.outlets.reports.pages import render_page
from tfcoroner.outlets.text import history_tables
from tfcoroner.phrases import size
from tfcoroner.store.history.query import Ranking

LITTLE_HEADROOM = 0.15
_LABEL_WIDTH = 34
"""What a version's label takes of a phone's chart."""


class Death(NamedTuple):
    x: float
    y: float
    text: str
    incident: str | None


class NewVersion(NamedTuple):
    place: float
    label: str | None
    text: str


class RunChart(NamedTuple):
    peaks: str
    needs: str
    limits: str | None
    size_ticks: list[Mark]
    time_ticks: list[Mark]
    deaths: list[Death]
    versions: list[NewVersion]


def render_capacity(ranking: Ranking, typed: Mapping[str, str], offset: int, per_page: int) -> str:
    def page_at(start: int) -> str:
        return f"/capacity?{urlencode({**typed, 'offset': start})}"

    return render_page(
        "capacity.html",
        ranking=ranking,
        rows=[
            (one, run_chart(one, points))
            for one, points in zip(ranking.root_modules, ranking.points, strict=True)
        ],
        typed=typed,
        offset=offset,
        previous_url=page_at(max(0, min(offset, ranking.total) - per_page)) if offset else None,
        next_url=page_at(offset + per_page) if offset + per_page < ranking.total else None,
        figures=history_tables,
        little_headroom=LITTLE_HEADROOM,
    )


def run_chart(module: Capacity, points: Sequence[Point]) -> RunChart | None:
    if len(points) < 2:
        return None
    start, span = points[0].timestamp, max(points[-1].timestamp - points[0].timestamp, 0.001)
    highest = max(max(point.peak_bytes, point.need_bytes, 1) for point in points)
    # A limit far above the runs would flatten their lines.
    limit = module.limit_bytes if module.limit_bytes and module.limit_bytes <= 4 * highest else None
    limits = [(point, point.limit_bytes) for point in points if point.limit_bytes and limit]
    top = max(highest, limit or 0, *(min(value, 4 * highest) for _, value in limits)) * 1.15

    def x(point: Point) -> float:
        return round((point.timestamp - start) / span * 100, 2)

    def y(value: float) -> float:
        return round(100 - min(value, top) / top * 100, 2)

    places = [f"{x(point)}," for point in points]

    def line(values: Iterable[int]) -> str:
        pairs = zip(places, values, strict=True)
        return " ".join([f"{place}{100 - value / top * 100:.1f}" for place, value in pairs if value])

    # A limit holds until the run that shows another.
    turns = [pair for pair in pairwise(limits) if pair[0][1] != pair[1][1]]
    corners = [(point, value) for (_, held), (point, new) in turns for value in (held, new)]
    stairs = " ".join(f"{x(point)},{y(value)}" for point, value in limits[:1] + corners + limits[-1:])
    size_step = 2 ** max(0, math.ceil(math.log2(top / 4)))
    clock = "%b %-d" if span > 3 * 86_400 else "%b %-d %H:%M" if span > 600 else "%H:%M:%S"
    return RunChart(
        peaks=line(point.peak_bytes for point in points),
        needs=line(point.need_bytes for point in points),
        limits=stairs or None,
        size_ticks=[Mark(y(value), size(value) if value else "0") for value in range(0, int(top), size_step)],
        time_ticks=[Mark(place, _when(start + span * place / 100, clock)) for place in (0, 50, 100)],
        deaths=[
            Death(
                x(point),
                y(max(point.peak_bytes, point.need_bytes)),
                f"{_when(point.timestamp)}: {point.cause}",
                point.incident,
            )
            for point in points
            if point.cause
        ],
        versions=_versions([(x(point), point) for point in points if point.new_versions]),
    )


def _versions(placed: Sequence[tuple[float, Point]]) -> list[NewVersion]:
    """Where labels would collide, the later one stays."""
    marks, free_below = [], math.inf
    for place, point in reversed(placed):
        first = point.new_versions[0]
        label = " ".join(filter(None, [first.provider, first.after]))[:18] if place < free_below else None
        if label:
            free_below = place - _LABEL_WIDTH * (1 if place > _LABEL_WIDTH else math.inf)
        marks.append(
            NewVersion(place, label, f"{_when(point.timestamp)}: {describe_changes(point.new_versions)}")
        )
    return marks[::-1]


def _when(timestamp: float, form: str = "%Y-%m-%d %H:%M") -> str:
    return datetime.fromtimestamp(timestamp, UTC).strftime(form)
