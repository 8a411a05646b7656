"""tfcoroner runs"""

from pathlib import Path

import click

from tfcoroner.cli.options import json_option, page_options, settings_options
from tfcoroner.cli.results import echo_json, echo_text
from tfcoroner.cli.stored import open_history_reader, remote_option, root_module_options


@click.command("runs")
@root_module_options
@click.option("--command", metavar="NAME", help="Only this command, such as plan.")
@click.option("--outcome", metavar="NAME", help="Only ok, failed, interrupted, crashed or unknown.")
@click.option("--cause", help="Only deaths with this cause, such as oom_kill.")
@click.option(
    "--provider", metavar="NAME", help="Only runs that used this provider, such as aws or 'aws 6.46.0'."
)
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
    """List past runs, newest first, with their peaks of memory.

    \b
    Example:
      tfcoroner runs --directory envs/prod --command plan
    """
    from tfcoroner.errors import UserError
    from tfcoroner.store.history.query import RunFilters, parse_cursor

    try:
        filters, after = RunFilters.parse(typed_filters), parse_cursor(cursor)
    except UserError as error:
        raise click.UsageError(str(error)) from None
    reader = open_history_reader(config, state_dir, remote=remote)
    page = reader.page(filters, after, limit)
    for notice in page.notices:
        click.echo(notice, err=True)
    if as_json:
        echo_json(page.public())
        return
    if page.runs:
        from tfcoroner.outlets.text.history_tables import render_runs

        echo_text(render_runs(page.runs, with_host=remote))
    else:
        click.echo(f"No {'' if filters == RunFilters() else 'matching '}runs in {reader.place}.", err=True)
    if page.next:
        click.echo(f"There are more. For the next page, add: --cursor {page.next}", err=True)
