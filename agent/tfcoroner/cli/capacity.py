"""tfcoroner capacity"""

from pathlib import Path

import click

from tfcoroner.cli.options import json_option, settings_options
from tfcoroner.cli.results import echo_json, echo_text
from tfcoroner.cli.stored import open_history_reader, remote_option, root_module_options

REMOTE_SINCE = "90d"


@click.command("capacity")
@root_module_options
@click.option(
    "--limit", type=click.IntRange(1, 1_000_000), default=1000, show_default=True, help="The most to show."
)
@remote_option
@click.option(
    "--since", metavar="TIME", help=f"With --remote, where to start reading.  [default: {REMOTE_SINCE}]"
)
@json_option
@settings_options
def command(
    limit: int,
    remote: bool,
    since: str | None,
    as_json: bool,
    config: Path | None,
    state_dir: str | None,
    **typed_filters: str | None,
) -> None:
    """Show which root module will run out of memory next, and what limit to set.

    \b
    Example:
      tfcoroner capacity --project group/infra
    """
    from tfcoroner.errors import UserError
    from tfcoroner.store.history.query import RunFilters

    if since and not remote:
        raise click.UsageError("--since goes with --remote. This machine's history is always read whole.")
    try:
        filters = RunFilters.parse(typed_filters | {"since": since or REMOTE_SINCE})
    except UserError as error:
        raise click.UsageError(str(error)) from None
    reader = open_history_reader(config, state_dir, remote=remote)
    ranking = reader.ranking(filters, 0, limit)
    for notice in ranking.notices:
        click.echo(notice, err=True)
    if as_json:
        echo_json(ranking.public())
    elif ranking.root_modules:
        from tfcoroner.outlets.text.history_tables import render_capacity

        echo_text(render_capacity(ranking.root_modules))
    else:
        click.echo(f"No {'matching ' if filters.names else ''}runs in {reader.place}.", err=True)
    if ranking.total > limit:
        click.echo(f"There are {ranking.total} root modules. To see more, raise --limit.", err=True)
