"""tfcoroner show"""

import sys
from pathlib import Path

import click

from tfcoroner.cli.options import json_option, settings_options
from tfcoroner.cli.progress import progress_line
from tfcoroner.cli.results import echo_json, echo_text
from tfcoroner.cli.stored import open_reader, reading_settings, remote_option


@click.command("show")
@click.argument("prefix", metavar="[ID]", required=False)
@remote_option
@json_option
@settings_options
def command(
    prefix: str | None, remote: bool, as_json: bool, config: Path | None, state_dir: str | None
) -> None:
    """Show one incident.

    The newest by default. A unique start of an ID will do.

    \b
    Example:
      tfcoroner show 20261225T1053
    """
    incident = open_reader(config, state_dir, remote=remote).get(prefix)
    if remote:
        from tfcoroner.recording.fleet_summary import with_fleet_history

        settings = reading_settings(config, state_dir, "incidents", remote=True)
        with progress_line() as progress:
            incident, notices = with_fleet_history(incident, settings, progress)
        for notice in notices:
            click.echo(notice, err=True)
    if as_json:
        echo_json(incident)
        return

    from tfcoroner.outlets.commands import RecoverySource, verdict_with_commands
    from tfcoroner.outlets.text.table import render_details
    from tfcoroner.outlets.text.terminal import render_verdict, wants_colour

    source = RecoverySource.in_store(incident.id, config, state_dir, remote=remote)
    incident = verdict_with_commands(incident, source)
    colour = wants_colour(sys.stdout)
    echo_text(
        f"{render_verdict(incident, colour=colour).rstrip()}\n\n{render_details(incident, in_fleet=remote)}"
    )
