"""`tfcoroner doctor`."""

import sys
from pathlib import Path

import click

from tfcoroner.cli.options import json_option, settings_options, without_option
from tfcoroner.cli.results import echo_json, echo_text
from tfcoroner.errors import UserError
from tfcoroner.settings import Settings, load_settings, mistyped_variables

_COLOURS = {"ok": "green", "off": None, "warning": "yellow", "fault": "red"}


@click.command("doctor", short_help="Check what can be seen on this host.")
@click.option(
    "--try-upload", is_flag=True, help="Write an empty object to the bucket, to prove that it works."
)
@json_option
@without_option
@settings_options
def command(
    try_upload: bool, as_json: bool, without: tuple[str, ...], config: Path | None, state_dir: str | None
) -> None:
    """Say what can and cannot be seen on this host, and how to mend it.

    It changes nothing unless asked, and exits 0 whatever it finds.

    \b
    Example:
      sudo tfcoroner doctor
    """
    from tfcoroner.daemon.socket.protocol import Request, ask
    from tfcoroner.doctor import runners, service, sources
    from tfcoroner.doctor.check import Check
    from tfcoroner.outlets.text.terminal import printable, wants_colour

    try:
        settings = load_settings(config, {"without": without, "state_dir": state_dir}, as_client=True)
        mistakes = " ".join(mistyped_variables())
        checks = [Check("settings", "warning" if mistakes else "ok", mistakes or "They are valid.")]
    except UserError as error:
        settings = Settings(state_dir=state_dir or "")
        checks = [service.failed("settings", error)]
    try:
        daemon = ask(settings.daemon_socket, Request(action="status"), 10)
    except UserError:
        daemon = None
    checks += service.check_daemon(settings, daemon)
    checks += sources.check_sources(settings, daemon)
    checks += sources.check_privileges(daemon)
    checks += service.check_folder(settings, daemon)
    checks += service.check_files(settings, daemon)
    checks += service.check_upload(settings, daemon, write=try_upload)
    checks += runners.check_runners()
    if as_json:
        ok = all(check.status != "fault" for check in checks)
        echo_json({"schema": 1, "ok": ok, "checks": checks})
        return
    colour = wants_colour(sys.stdout)
    for check in checks:
        status = f"{check.status:8}"
        status = click.style(status, fg=_COLOURS[check.status]) if colour else status
        echo_text(f"{status}{check.name:13}{printable(check.detail)}")
        if check.fix:
            echo_text(f"{'':21}Fix: {printable(check.fix)}")
