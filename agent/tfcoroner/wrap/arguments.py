"""Reads `run`'s command line without click, which would be a third of the time that `run` adds to a job.

It reads only a line that is plainly right. The command in `cli/run.py` takes the rest, and gives the help
and the errors.
"""

import os
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from tfcoroner.model.programs import tool_named
from tfcoroner.wrap.relay.command import say
from tfcoroner.wrap.relay.handover import Options

GUARDS = ("all", "cancel", "memory")
MAX_DURATION_SECONDS = 30 * 24 * 3600
_SECONDS = {"h": 3600, "m": 60, "s": 1}
_AMOUNT = r"(?a)(\d{1,9}(?:\.\d{1,9})?) ?([hms]) ?"
_SWITCHES = {"--warn": ("warn", True), "--tf-log": ("tf_log", True), "--no-tf-log": ("tf_log", False)}
_WITH_A_VALUE = ("--without", "--bundle-dir", "--deadline", "--guard", "--grace", "--config", "--state-dir")


def seconds_in(text: str) -> float | None:
    """Returns None unless the text is a duration such as `1h30m`, above zero and within the limit."""
    written = text.strip().lower()
    seconds: float = sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(_AMOUNT, written))
    return seconds if 0 < seconds <= MAX_DURATION_SECONDS and not re.sub(_AMOUNT, "", written) else None


def split(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Returns the options, each joined to its value, and the command.

    A bare `--guard` is given its value here, so that it does not take the command's name for one.
    """
    options, rest = [], list(words)
    while rest and rest[0].startswith("-") and (option := rest.pop(0)) != "--":
        if option == "--guard" and not (rest and rest[0] in GUARDS):
            option = "--guard=all"
        options.append(f"{option}={rest.pop(0)}" if rest and option in _WITH_A_VALUE else option)
    return options, rest


def parameters_in(words: Sequence[str]) -> dict[str, Any] | None:
    """Returns the arguments for `start`, or None if click must read the line."""
    options, argv = split(words)
    found: dict[str, Any] = {"argv": tuple(argv)}
    for option in options:
        flag, _, value = option.partition("=")
        name = flag.removeprefix("--").replace("-", "_")
        if option in _SWITCHES:
            found.update([_SWITCHES[option]])
        elif flag not in _WITH_A_VALUE or (name == "guard" and value not in GUARDS):
            return None
        elif name in ("without", "guard"):
            found[name] = (*found.get(name, ()), value)
        else:
            found[name] = seconds_in(value) if name in ("deadline", "grace") else value
    return found if argv and None not in found.values() else None


def start(
    *,
    argv: tuple[str, ...],
    without: tuple[str, ...] = (),
    bundle_dir: str | None = None,
    tf_log: bool | None = None,
    deadline: float | None = None,
    guard: tuple[str, ...] = (),
    grace: float | None = None,
    warn: bool = False,
    config: str | None = None,
    state_dir: str | None = None,
) -> NoReturn:
    from tfcoroner.wrap.relay.main import run

    # The other commands refuse a bad folder, source or settings file. Here that would stop the job.
    for flag, path, loss in (
        ("--bundle-dir", bundle_dir, "no bundle can be written"),
        ("--state-dir", state_dir, "no incident can be stored"),
    ):
        if path and os.path.exists(path) and not os.path.isdir(path):  # noqa: PTH110, PTH112
            say(f"{flag} names {path!r}, which is not a folder, so {loss}. The command runs all the same.")
    options = Options(
        without=without,
        config=config,
        state_dir=state_dir,
        bundle_dir=bundle_dir,
        add_tf_log=tf_log,
        is_core_name=tool_named,
        deadline=deadline,
        guards_cancels="all" in guard or "cancel" in guard,
        guards_memory="all" in guard or "memory" in guard,
        grace=grace,
        warn=warn,
    )
    if grace and not options.guards_cancels:
        say("--grace does nothing without --guard, so a cancel may lose the state.")
    run(list(argv), options)
