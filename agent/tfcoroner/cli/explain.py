"""`tfcoroner explain`."""

import os
import sys
from pathlib import Path

import click

from tfcoroner.cli.options import bundle_dir_option, json_option, settings_options
from tfcoroner.cli.results import echo_json
from tfcoroner.settings import SYSTEM_SOCKET, load_settings


@click.command("explain", short_help="Ask the daemon what happened to this job.")
@json_option
@bundle_dir_option
@settings_options
def command(as_json: bool, bundle_dir: Path | None, config: Path | None, state_dir: str | None) -> None:
    """Inside a CI job: ask the daemon what happened to this job.

    It shows only the incidents of the job that asks. Bundles need the daemon's setting explain_bundles.

    \b
    Example:
      terraform apply || { status=$?; tfcoroner explain; exit $status; }
    """
    from tfcoroner.daemon.socket.protocol import PATIENCE_SECONDS, Request, ask
    from tfcoroner.outlets.bundle.folder import save_bundle
    from tfcoroner.outlets.ci.notes import WhereKept, announce, announce_notice

    settings = load_settings(config, {"state_dir": state_dir}, as_client=True)
    request = Request(action="explain", bundles=bool(bundle_dir), working_tree=_working_tree())
    reply = ask(settings.daemon_socket, request, PATIENCE_SECONDS)
    kept = WhereKept(settings.state_dir or None, settings.daemon_socket == SYSTEM_SOCKET, bool(reply.bundles))
    notices = list(map(kept.with_commands, reply.notices))
    if as_json:
        echo_json({"incidents": reply.incidents, "next": None, "doubt": reply.doubt, "notices": notices})
    else:
        if reply.doubt or not (reply.incidents or reply.notices):
            click.echo(reply.doubt or "tfcoroner has no incident for this job.", err=True)
        for incident in reversed(reply.incidents):
            announce(incident, os.environ, sys.stdout, kept, retried=incident.id in reply.retried)
        for notice in notices:
            announce_notice(notice, os.environ, sys.stdout)
    if bundle_dir and reply.incidents:
        if reply.bundles is None:
            click.echo("No bundle was written: the daemon's setting explain_bundles is off.", err=True)
        for incident_id, content in (reply.bundles or {}).items():
            click.echo(f"Wrote {save_bundle(bundle_dir, incident_id, content)}.", err=True)


def _working_tree() -> str | None:
    """The checkout around the current folder, or else that folder. Not `/`, which holds every job's."""
    try:
        here = Path.cwd()
    except OSError:
        return None
    tree = next((folder for folder in (here, *here.parents) if os.path.lexists(folder / ".git")), here)
    return os.fsencode(tree).decode(errors="replace") if tree != tree.parent else None
