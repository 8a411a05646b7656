"""tfcoroner summary"""

from pathlib import Path

import click

from tfcoroner.cli.options import json_option, settings_options
from tfcoroner.cli.progress import progress_line
from tfcoroner.cli.results import echo_json, echo_text
from tfcoroner.cli.stored import reading_settings, remote_option


@click.command("summary")
@click.option("--since", metavar="AGE", help="From this age, such as 24h, or this date.  [default: 7d]")
@click.option("--project", metavar="NAME", help="Only this CI project.")
@click.option("--all", "whole", is_flag=True, help="Show every group and version, and not only one screen.")
@remote_option
@json_option
@settings_options
def command(
    whole: bool,
    remote: bool,
    as_json: bool,
    config: Path | None,
    state_dir: str | None,
    **typed_filters: str | None,
) -> None:
    """Show what killed the jobs this week, costliest first.

    \b
    Example:
      tfcoroner summary --remote --since 24h
    """
    from tfcoroner.errors import UserError
    from tfcoroner.store.summary import local_summary, summary_filters

    try:
        filters = summary_filters(typed_filters)
    except UserError as error:
        raise click.UsageError(str(error)) from None
    settings = reading_settings(config, state_dir, "runs", remote=remote)
    with progress_line(at_once=remote) as progress:
        if remote:
            from tfcoroner.recording.fleet_summary import fleet_summary

            summary = fleet_summary(settings, filters, progress)
        else:
            summary = local_summary(settings.state_path, filters, progress)
    for notice in summary.notices:
        click.echo(notice, err=True)
    if as_json:
        echo_json(summary)
        return
    from tfcoroner.outlets.text.summary import render_summary

    echo_text(render_summary(summary, remote=remote, whole=whole))
