"""`tfcoroner run`."""

from typing import Any

import click

from tfcoroner.model.sources import SOURCES
from tfcoroner.wrap import arguments


def _duration(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    seconds = None if text is None else arguments.seconds_in(text)
    if text is not None and seconds is None:
        raise click.BadParameter(f"{text!r} is not a duration of up to 720h, such as 90s, 55m or 1h30m.")
    return seconds


class _RunCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options, argv = arguments.split(args)
        return super().parse_args(ctx, [*options, "--", *argv] if argv else options)


# An option that is added here must be added to `wrap/arguments.py` too.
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
    type=click.Choice(arguments.GUARDS),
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
def command(**parameters: Any) -> None:
    """Run one command, with no daemon and no privileges, and say why if something in it dies.

    Output, prompts, signals and the exit status pass through. On success it prints nothing.

    \b
    Example:
      tfcoroner run --bundle-dir artifacts -- terraform apply -auto-approve
    """
    arguments.start(**parameters)
