"""tfcoroner list"""

from pathlib import Path

import click

from tfcoroner.cli.options import json_option, page_options, settings_options
from tfcoroner.cli.results import echo_json, echo_text
from tfcoroner.cli.stored import open_reader, remote_option


@click.command("list")
@click.option("--cause", help="Only this cause, such as oom_kill or panic.")
@click.option("--provider", metavar="NAME", help="Only this victim, such as aws, 'aws 6.46.0' or core.")
@click.option("--project", metavar="NAME", help="Only this CI project.")
@click.option("--signature", metavar="HEX", help="Only this fault, by the signature of an incident.")
@page_options
@remote_option
@json_option
@settings_options
def command(
    limit: int,
    cursor: str | None,
    remote: bool,
    as_json: bool,
    config: Path | None,
    state_dir: str | None,
    **typed_filters: str | None,
) -> None:
    """List incidents, newest first.

    \b
    Example:
      tfcoroner list --cause oom_kill --since 7d
    """
    from tfcoroner.errors import UserError
    from tfcoroner.store.query import Filters, Position

    try:
        filters = Filters.parse(typed_filters)
        if cursor:
            Position.from_cursor(cursor)
    except UserError as error:
        raise click.UsageError(str(error)) from None
    reader = open_reader(config, state_dir, remote=remote)
    page = reader.page(filters, cursor, limit)
    for incident_id in page.damaged:
        click.echo(f"Incident {incident_id} is damaged, and is left out.", err=True)
    for notice in page.notices:
        click.echo(notice, err=True)
    if as_json:
        echo_json(page.public())
        return
    if page.incidents:
        from tfcoroner.outlets.text.table import render_table

        echo_text(render_table(page.incidents, with_host=remote))
    elif not page.damaged:
        click.echo(f"No {'' if filters == Filters() else 'matching '}incidents in {reader.place}.", err=True)
    if page.next:
        click.echo(f"There are more. For the next page, add: --cursor {page.next}", err=True)
