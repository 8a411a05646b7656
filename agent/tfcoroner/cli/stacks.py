"""`tfcoroner stacks`."""

import click

from tfcoroner.cli.options import json_option
from tfcoroner.cli.results import echo_json, echo_text
from tfcoroner.errors import UserError


@click.command("stacks", short_help="Print what a live Terraform and its providers are doing.")
@json_option
@click.option("--all", "whole", is_flag=True, help="Also print idle goroutines, and the frames of libraries.")
@click.argument("pid", type=click.IntRange(1, 1 << 22))
def command(as_json: bool, whole: bool, pid: int) -> None:
    """Print the stacks of a live Terraform or OpenTofu, and of its providers.

    It needs no daemon, and neither stops nor signals them. It prints functions, files and lines, and never
    a value. PID may also be that of one provider.

    \b
    Example:
      sudo tfcoroner stacks "$(pgrep -nx terraform)"
    """
    from tfcoroner.conditions.on_request import look_on_request
    from tfcoroner.outlets.text.stacks import owner, render_looks

    looks = look_on_request(pid)
    if not any(look.stacks for look in looks):
        raise UserError(f"There are no stacks of {owner(looks[0])}, since {looks[0].shortfall}.")
    if as_json:
        unread = [{"pid": look.pid, "why": look.shortfall} for look in looks if look.shortfall]
        echo_json({"stacks": [stack for look in looks for stack in look.stacks], "missing": unread})
    else:
        echo_text(render_looks(looks, fold=not whole).rstrip("\n"))
