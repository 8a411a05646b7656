"""tfcoroner bundle"""

import sys
from collections.abc import Iterable
from pathlib import Path

import click

from tfcoroner.cli.options import settings_options
from tfcoroner.cli.results import echo_bytes
from tfcoroner.cli.stored import open_reader, remote_option
from tfcoroner.errors import UserError
from tfcoroner.settings import expand_home


@click.command("bundle")
@click.argument("prefix", metavar="[ID]", required=False)
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="FILE",
    type=click.Path(allow_dash=True, readable=False),
    help="The .tar.gz to write, a folder to put it in, or - for standard output.",
)
@remote_option
@settings_options
def command(
    prefix: str | None, output: str, remote: bool, config: Path | None, state_dir: str | None
) -> None:
    """Write an incident's bundle: its reports, logs and evidence.

    The newest by default. A unique start of an ID will do.

    \b
    Example:
      tfcoroner bundle -o incident.tar.gz
    """
    from tfcoroner.outlets.bundle.archive import bundle_bytes
    from tfcoroner.outlets.bundle.folder import bundle_path, write_bundle
    from tfcoroner.store.reader import StoreReader

    if output == "-" and sys.stdout.isatty():
        raise click.UsageError("A bundle is not text. Redirect standard output, or name a file with -o.")
    reader = open_reader(config, state_dir, remote=remote)
    chunks: Iterable[bytes]
    if isinstance(reader, StoreReader):
        incident, attachments = reader.get_with_attachments(prefix)
        chunks = [bundle_bytes(incident, attachments)]
    else:
        incident = reader.get(prefix)
        chunks = reader.bundle_chunks(incident.id)
    if output == "-":
        echo_bytes(chunks)
        return
    try:
        path = expand_home(output)
        if output.endswith("/") or path.is_dir():
            path = bundle_path(path, incident.id)
        write_bundle(path, chunks)
    except OSError as error:
        raise UserError(f"Cannot write {output}: {error.strerror}. Choose another place with -o.") from None
    click.echo(f"Wrote incident {incident.id} to {path}.", err=True)
