"""`tfcoroner flush`."""

from pathlib import Path

import click

from tfcoroner.cli.options import settings_options
from tfcoroner.errors import UserError
from tfcoroner.settings import load_settings


@click.command("flush", short_help="Have the daemon send what it holds.")
@settings_options
def command(config: Path | None, state_dir: str | None) -> None:
    """Have the daemon finalise and send what it holds, and wait for that.

    It takes at most the setting flush_seconds, and fails if anything is still unsent.

    \b
    Example:
      tfcoroner flush && poweroff
    """
    from tfcoroner.daemon.socket.protocol import PATIENCE_SECONDS, Request, ask

    settings = load_settings(config, {"state_dir": state_dir}, as_client=True)
    reply = ask(settings.daemon_socket, Request(action="flush"), settings.flush_seconds + PATIENCE_SECONDS)
    if reply.waiting:
        raise UserError(f"{reply.waiting} incidents are still unsent. The daemon's log says why.")
