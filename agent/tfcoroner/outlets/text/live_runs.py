"""Live runs in words, for `tfcoroner ps` and the page."""

import textwrap
import time
from collections.abc import Sequence
from datetime import datetime

from tfcoroner.model.live_run import LiveSummary
from tfcoroner.model.stacks import UNSEEN_OUTPUT
from tfcoroner.outlets.text.table import end_of, render_columns
from tfcoroner.outlets.text.terminal import WIDTH, printable
from tfcoroner.phrases import duration, size, some


def age(moment: str) -> str:
    return duration(max(0, round(time.time() - datetime.fromisoformat(moment).timestamp())))


def memory_text(run: LiveSummary) -> str | None:
    """The run's own, and how full its nearest limit is with all that counts against it."""
    if (memory := run.memory) is None:
        return None
    share = memory.used_bytes / memory.limit_bytes
    whose = "limit" if memory.limit_scope == "cgroup" else "machine"
    return f"{size(memory.run_bytes)} ({size(memory.limit_bytes)} {whose} {share:.0%} full)"


def in_flight_text(run: LiveSummary) -> str | None:
    if not run.in_flight:
        return None if run.output_seen else "not seen"
    return some([one.address for one in run.in_flight], run.in_flight_count)


def stall_sentences(run: LiveSummary) -> list[str]:
    sentences = [" ".join(filter(None, [f"It waits for {one.text}.", one.advice])) for one in run.waiting]
    if run.stalled and not (run.waiting and all(one.advice for one in run.waiting)):
        sentences.append(
            f"To see what it is doing, run `sudo tfcoroner stacks {run.pid}` on the runner. If it should have"
            f" ended by now, and nobody has cancelled it, stop it with `sudo kill -INT {run.pid}`. Do that"
            " only once, because a second interrupt makes it quit without saving its state."
        )
    return sentences + ([UNSEEN_OUTPUT] if run.stalled and not run.output_seen else [])


def render_live(runs: Sequence[LiveSummary]) -> str:
    columns: dict[str, Sequence[str | None]] = {
        "PID": [str(run.pid) for run in runs],
        "DIRECTORY": [end_of(run.directory) for run in runs],
        "COMMAND": [run.command for run in runs],
        "AGE": [age(run.started) for run in runs],
        "MEMORY": list(map(memory_text, runs)),
        "WAITS FOR": [run.waiting[0].kind if run.waiting else None for run in runs],
        "IN FLIGHT": list(map(in_flight_text, runs)),
    }
    lines = [render_columns(columns)]
    for run in runs:
        if run.stalled_since:
            lines += ["", f"{run.pid} has made no progress for {age(run.stalled_since)}."]
            lines += [
                textwrap.fill(
                    f"- {printable(text)}",
                    WIDTH,
                    subsequent_indent="  ",
                    break_on_hyphens=False,
                    break_long_words=False,
                )
                for text in stall_sentences(run)
            ]
    return "\n".join(lines)
