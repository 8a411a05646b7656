"""Lays out a root module's runs over time. Places are percentages, so the chart fits any width."""

import math
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

from tfcoroner.capacity.changes import describe_changes
from tfcoroner.model.capacity import Capacity, Point, RunDifference, RunSeries
from tfcoroner.model.past_run import OUT_OF_MEMORY
from tfcoroner.outlets.reports.chart import Mark
from tfcoroner.outlets.reports.wording import run_cause_label, visible
from tfcoroner.phrases import size

_NARROWEST_PIXELS, _LETTER_PIXELS = 200, 6.7
"""The chart's width on a small phone, and that of a label's letter."""
_LABEL_ROWS, _NAME_LETTERS, _VERSION_LETTERS = 5, 12, 14


class DeathMark(NamedTuple):
    x: float
    y: float
    text: str
    incident: str | None
    ran_out_of_memory: bool


class VersionLabel(NamedTuple):
    text: str
    row: int
    shift: float
    """How many pixels of it lie left of its line."""


class VersionMark(NamedTuple):
    place: float
    label: VersionLabel | None
    text: str


class RunChart(NamedTuple):
    peaks: str
    needs: str
    limits: str | None
    size_ticks: list[Mark]
    time_ticks: list[Mark]
    deaths: list[DeathMark]
    versions: list[VersionMark]
    label_rows: int
    caption: str


def run_chart(module: Capacity, series: RunSeries) -> RunChart | None:
    points, everything = series.points, sorted(series.points + series.deaths, key=lambda one: one.timestamp)
    if len(everything) < 2:
        return None
    start, span = everything[0].timestamp, max(everything[-1].timestamp - everything[0].timestamp, 0.001)
    highest = max(max(point.peak_bytes, point.need_bytes, 1) for point in everything)
    # A limit far above the runs would flatten their lines.
    limit = module.limit_bytes if module.limit_bytes and module.limit_bytes <= 4 * highest else None
    # Another job's death may have had another limit, which the line must not jump to.
    own = [point for point in everything if not point.cause or point.limit_bytes == limit]
    limits = [(point, point.limit_bytes) for point in own if point.limit_bytes and limit]
    top = max(highest, limit or 0, *(min(value, 4 * highest) for _, value in limits)) * 1.15

    def x(point: Point) -> float:
        return round((point.timestamp - start) / span * 100, 2)

    def y(value: float) -> float:
        return round(100 - min(value, top) / top * 100, 2)

    def line(values: Iterable[int]) -> str:
        places = [f"{x(point)},{y(value)}" for point, value in zip(points, values, strict=True) if value]
        # The repeated first place makes a lone run show as a dot.
        return " ".join(places[:1] + places)

    # A limit holds until the run that shows another.
    turns = [pair for pair in pairwise(limits) if pair[0][1] != pair[1][1]]
    corners = [(point, value) for (_, held), (point, new) in turns for value in (held, new)]
    stairs = " ".join(f"{x(point)},{y(value)}" for point, value in limits[:1] + corners + limits[-1:])
    size_step = 2 ** max(0, math.ceil(math.log2(top / 4)))
    clock = "%b %-d" if span > 3 * 86_400 else "%b %-d %H:%M" if span > 600 else "%H:%M:%S"
    versions = _versions([(x(point), point) for point in points if point.new_versions], bool(module.steps))
    return RunChart(
        peaks=line(point.peak_bytes for point in points),
        needs=line(point.need_bytes for point in points),
        limits=stairs or None,
        size_ticks=[Mark(y(value), size(value) if value else "0") for value in range(0, int(top), size_step)],
        time_ticks=[Mark(place, _when(start + span * place / 100, clock)) for place in (0, 50, 100)],
        deaths=[
            DeathMark(
                x(point),
                y(max(point.peak_bytes, point.need_bytes)),
                f"{_when(point.timestamp)}: {run_cause_label(point.cause)} in {point.command or 'a run'}",
                point.incident,
                point.cause in OUT_OF_MEMORY,
            )
            for point in series.deaths
        ],
        versions=versions,
        label_rows=max((mark.label.row + 1 for mark in versions if mark.label), default=0),
        caption=_caption(module, series, versions, has_limit=bool(stairs)),
    )


def _versions(placed: Sequence[tuple[float, Point]], has_steps: bool) -> list[VersionMark]:
    """Beside steps only their causes get a label, since any other label would seem to be one."""
    rows: list[list[tuple[float, float]]] = [[] for _ in range(_LABEL_ROWS if has_steps else 1)]
    marks = []
    for place, point in sorted(placed, key=lambda one: (one[1].step_bytes, one[0]), reverse=True):
        text, label = _label(point.new_versions[0]), None
        width = _LETTER_PIXELS * len(text)
        # The line meets its label at the same share of each one's width, so no label leaves the chart.
        left = (_NARROWEST_PIXELS - width) * place / 100
        right = left + width + _LETTER_PIXELS
        free = (n for n, row in enumerate(rows) if all(right <= start or end <= left for start, end in row))
        if (point.step_bytes or not has_steps) and (row := next(free, None)) is not None:
            rows[row].append((left, right))
            label = VersionLabel(text, row, round(width * place / 100, 1))
        marks.append(
            VersionMark(place, label, f"{_when(point.timestamp)}: {describe_changes(point.new_versions)}")
        )
    return sorted(marks, key=lambda mark: mark.place)


def _label(change: RunDifference) -> str:
    """It is in ASCII, so that its width is known."""

    def short(text: str, most: int) -> str:
        text = visible(text).encode("ascii", "replace").decode()
        return text if len(text) <= most else f"{text[: most - 1]}…"

    name, version = (change.provider, change.after) if change.provider else change.after.partition(" ")[::2]
    return f"{short(name, _NAME_LETTERS)} {short(version, _VERSION_LETTERS)}"


def _caption(module: Capacity, series: RunSeries, versions: Sequence[VersionMark], *, has_limit: bool) -> str:
    command, count = module.trend_command or "run", len(series.points)
    sentences = []
    if series.is_daily:
        sentences.append(f"The lines show the largest whole {command} of each day, for {count} days.")
    elif count:
        sentences.append(f"The lines show each whole {command}, {count} in all.")
    if module.limit_bytes and not has_limit:
        sentences.append(f"The limit, {size(module.limit_bytes)}, is far above the chart.")
    if unlabelled := sum(not mark.label for mark in versions):
        sentences.append(f"New versions without a label: {unlabelled}.")
    if series.deaths_left_out > 0:
        sentences.append(f"Deaths that are left out: {series.deaths_left_out:,}.")
    return " ".join(sentences)


def _when(timestamp: float, form: str = "%Y-%m-%d %H:%M") -> str:
    return datetime.fromtimestamp(timestamp, UTC).strftime(form)
