"""Lays out memory against the limit. Places are percentages, so the chart fits any width."""

import csv
import math
from collections.abc import Sequence
from typing import NamedTuple

from tfcoroner.model.attachment import MEMORY_CSV, Attachment
from tfcoroner.model.incident import Incident
from tfcoroner.outlets.reports.wording import moment
from tfcoroner.phrases import duration, size

MAX_POINTS = 400
_SERIES = {
    "cgroup_bytes": "Its cgroup",
    "total_bytes": "Whole run",
    "providers_bytes": "Providers",
    "core_bytes": "Core",
}
_TIME_STEPS = (0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600)

Point = tuple[float, int]


class Series(NamedTuple):
    key: str
    name: str
    line: str
    area: str


class Mark(NamedTuple):
    place: float
    text: str


class Chart(NamedTuple):
    series: list[Series]
    size_ticks: list[Mark]
    time_ticks: list[Mark]
    limit: Mark | None
    death_place: float | None
    victim_peak: Mark | None
    caption: str


def memory_chart(incident: Incident, attachments: Sequence[Attachment]) -> Chart | None:
    columns = _read(attachments)
    limits = columns.pop("limit_bytes", [])
    times = {time for points in columns.values() for time, _ in points}
    if len(times) < 2:
        return None
    died = parsed.timestamp() if (parsed := moment(incident.time)) else None
    start, end = min(times), max(*times, died or 0)
    span = max(end - start, 0.1) * 1.03
    limit = (incident.memory and incident.memory.limit_bytes) or (limits[-1][1] if limits else None)
    peak = incident.victim and incident.victim.peak_rss_bytes
    highest = max(peak or 1, *(value for points in columns.values() for _, value in points))
    # A limit far above the run would flatten its line, and has nothing to do with the death.
    drawn_limit = limit if limit and (limit <= 4 * highest or incident.cause == "oom_kill") else None
    top = max(highest, drawn_limit or 0) * 1.15

    def x(time: float) -> float:
        return round((time - start) / span * 100, 2)

    def y(value: float) -> float:
        return round(100 - value / top * 100, 2)

    series = []
    for key, points in columns.items():
        # The repeated first point makes a lone sample show as a dot.
        line = " ".join(f"{x(time)},{y(value)}" for time, value in [points[0], *_thinned(points)])
        series.append(Series(key, _SERIES[key], line, f"{x(points[0][0])},100 {line} {x(points[-1][0])},100"))
    size_step = 2 ** max(0, math.ceil(math.log2(top / 5)))
    time_step = next((step for step in _TIME_STEPS if span / step <= 6), span / 5)
    caption = f"{len(times):,} samples."
    if peak:
        caption += " Memory can rise between samples: the dot is the victim's own peak."
    if limit and not drawn_limit:
        caption += f" The limit, {size(limit)}, is far above the chart."
    death_place = x(died) if died is not None and died >= start else None
    return Chart(
        series=series,
        size_ticks=[Mark(y(value), size(value) if value else "0") for value in range(0, int(top), size_step)],
        time_ticks=[
            Mark(x(start + n * time_step), duration(n * time_step))
            for n in range(int(0.95 * span / time_step) + 1)
        ],
        limit=Mark(y(drawn_limit), f"limit {size(drawn_limit)}") if drawn_limit else None,
        death_place=death_place,
        victim_peak=Mark(y(peak), size(peak)) if peak and death_place is not None else None,
        caption=caption,
    )


def memory_in_words(incident: Incident, attachments: Sequence[Attachment]) -> str:
    """Says why there is no chart, and gives the figures that there are."""
    sample = {key: points[-1][1] for key, points in _read(attachments).items()}
    if any(each.damaged for each in attachments if each.path == MEMORY_CSV):
        sentences = ["There is no chart, because the stored samples are damaged."]
    elif sample:
        sentences = ["There is no chart, because the run's memory was sampled only once before the death."]
    else:
        sentences = ["There is no chart, because the run's memory was never sampled before the death."]
    if held := [f"{_SERIES[key].lower()} {size(sample[key])}" for key in _SERIES if sample.get(key)]:
        sentences.append(f"That sample shows: {', '.join(held)}.")
    if peak := incident.victim and incident.victim.peak_rss_bytes:
        sentences.append(f"The victim's peak was {size(peak)}.")
    if limit := (incident.memory and incident.memory.limit_bytes) or sample.get("limit_bytes"):
        sentences.append(f"The limit was {size(limit)}.")
    return " ".join(sentences)


def _read(attachments: Sequence[Attachment]) -> dict[str, list[Point]]:
    content = next((each.content for each in attachments if each.path == MEMORY_CSV), b"")
    columns: dict[str, list[Point]] = {key: [] for key in (*_SERIES, "limit_bytes")}
    for row in csv.DictReader(content.decode(errors="replace").splitlines()):
        if time := moment(row.get("time")):
            for key, points in columns.items():
                if (value := row.get(key) or "").isdecimal():
                    points.append((time.timestamp(), int(value)))
    return {key: sorted(points) for key, points in columns.items() if points}


def _thinned(points: list[Point]) -> list[Point]:
    """Keeps the highest point of each stretch, so that no spike is lost, and the last."""
    stride = math.ceil(len(points) / MAX_POINTS)
    stretches = (points[start : start + stride] for start in range(0, len(points), stride))
    return [*(max(stretch, key=lambda point: point[1]) for stretch in stretches), points[-1]]
