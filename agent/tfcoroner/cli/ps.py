"""`tfcoroner ps`."""

from pathlib import Path

import click

from tfcoroner.cli.options import json_option, settings_options
from tfcoroner.cli.results import echo_json, echo_text
from tfcoroner.settings import load_settings


@click.command("ps", short_help="List live runs, and what the stalled ones wait for.")
@json_option
@settings_options
def command(as_json: bool, config: Path | None, state_dir: str | None) -> None:
    """Ask the daemon for the live runs: their memory, what is in flight, and what the stalled ones wait for.

    Root sees them all. A job sees only its own.

    \b
    Example:
      sudo tfcoroner ps
    """
    from tfcoroner.daemon.socket.protocol import PATIENCE_SECONDS, Request, ask
    from tfcoroner.outlets.text.live_runs import render_live

    settings = load_settings(config, {"state_dir": state_dir}, as_client=True)
    reply = ask(settings.daemon_socket, Request(action="ps"), PATIENCE_SECONDS)
    if as_json:
        echo_json({"runs": reply.runs})
    elif reply.runs:
        echo_text(render_live(reply.runs))
    elif reply.sees_all_runs:
        click.echo("No run is live.", err=True)
    else:
        click.echo("This job has no live run. Outside a job, `sudo tfcoroner ps` lists them all.", err=True)
