"""`tfcoroner run`."""

import os
import re

import click

from tfcoroner.model.programs import tool_named
from tfcoroner.model.sources import SOURCES

MAX_DEADLINE_SECONDS = 30 * 24 * 3600
_SECONDS = {"h": 3600, "m": 60, "s": 1}
_AMOUNT = re.compile(r"(\d{1,9}(?:\.\d{1,9})?) ?([hms]) ?", re.ASCII)


def _duration(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    written = text.strip().lower()
    seconds: float = sum(float(amount) * _SECONDS[unit] for amount, unit in _AMOUNT.findall(written))
    if _AMOUNT.sub("", written) or not 0 < seconds <= MAX_DEADLINE_SECONDS:
        raise click.BadParameter(f"{text!r} is not a duration of up to 720h, such as 90s, 55m or 1h30m.")
    return seconds


class _RunCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Gives a bare `--guard` its value, so that it does not take the command's name for one."""
        with_value = {
            name
            for one in self.params
            if isinstance(one, click.Option) and not one.is_flag
            for name in one.opts
        }
        args, position = list(args), 0
        while position < len(args) and args[position].startswith("-") and args[position] != "--":
            if args[position] == "--guard" and args[position + 1 : position + 2] not in (
                ["cancel"],
                ["memory"],
            ):
                args[position] = "--guard=all"
            position += 2 if args[position] in with_value else 1
        return super().parse_args(ctx, args)


# The other commands refuse a bad folder, source or settings file. Here that would stop the job.
@click.command(
    "run",
    cls=_RunCommand,
    short_help="Watch one command, with no daemon.",
    context_settings={"allow_interspersed_args": False},
)
@click.option(
    "--without",
    multiple=True,
    metavar="SOURCE",
    help=f"Turn a source off: {', '.join(SOURCES)}. May be repeated.",
)
@click.option("--bundle-dir", metavar="DIR", help="Write each incident's bundle to this folder.")
@click.option(
    "--tf-log/--no-tf-log",
    default=None,
    help="Log Terraform's errors privately, if the job sets no logging.  [default: where that is harmless]",
)
@click.option(
    "--deadline",
    metavar="DURATION",
    callback=_duration,
    help="After this long, such as 55m, interrupt Terraform once, to save its state and free its lock.",
)
@click.option(
    "--guard",
    multiple=True,
    type=click.Choice(["all", "cancel", "memory"]),
    metavar="[=cancel|memory]",
    help="Make Terraform save its state and free its lock before a cancel or an OOM kill ends it.",
)
@click.option(
    "--grace",
    metavar="DURATION",
    callback=_duration,
    help="For --guard: the time from a cancel to the SIGKILL.  [default: 10s; 10m in GitLab's shell]",
)
@click.option("--warn", is_flag=True, help="Print a warning when a run stalls, or memory is 85% full.")
@click.option("--config", metavar="FILE", help="Settings file.  [default: /etc/tfcoroner/config.toml]")
@click.option("--state-dir", metavar="DIR", help="Where incidents are kept.")
@click.argument("argv", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
def command(
    without: tuple[str, ...],
    bundle_dir: str | None,
    tf_log: bool | None,
    deadline: float | None,
    guard: tuple[str, ...],
    grace: float | None,
    warn: bool,
    config: str | None,
    state_dir: str | None,
    argv: tuple[str, ...],
) -> None:
    """Run one command, with no daemon and no privileges, and say why if something in it dies.

    Output, prompts, signals and the exit status pass through. On success it prints nothing.

    \b
    Example:
      tfcoroner run --bundle-dir artifacts -- terraform apply -auto-approve
    """
    from tfcoroner.wrap.relay.command import say
    from tfcoroner.wrap.relay.handover import Options
    from tfcoroner.wrap.relay.main import run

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
    run(list(argv), options)
