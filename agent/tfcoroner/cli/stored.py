"""What the commands that read incidents and runs share: where those are."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from tfcoroner.cli.options import Function

if TYPE_CHECKING:
    from tfcoroner.outlets.delivery.run_bucket import RunBucketReader
    from tfcoroner.recording.fleet import FleetReader
    from tfcoroner.settings import Settings
    from tfcoroner.store.history.reader import HistoryReader
    from tfcoroner.store.reader import StoreReader

remote_option = click.option(
    "--remote", is_flag=True, help="Read the fleet's bucket, which upload_url names, and not this machine."
)


def root_module_options(function: Function) -> Function:
    project = click.option("--project", metavar="NAME", help="Only this CI project.")
    directory = click.option("--directory", metavar="PATH", help="Only this directory, as it is listed.")
    workspace = click.option("--workspace", metavar="NAME", help="Only this workspace.")
    return project(directory(workspace(function)))


def open_reader(config: Path | None, state_dir: str | None, *, remote: bool) -> "StoreReader | FleetReader":
    settings = reading_settings(config, state_dir, "incidents", remote=remote)
    if remote:
        from tfcoroner.recording.fleet import FleetReader

        return FleetReader(settings)

    from tfcoroner.store.reader import StoreReader

    return StoreReader(settings.state_path)


def open_history_reader(
    config: Path | None, state_dir: str | None, *, remote: bool
) -> "HistoryReader | RunBucketReader":
    settings = reading_settings(config, state_dir, "runs", remote=remote)
    if remote:
        from tfcoroner.outlets.delivery.run_bucket import RunBucketReader

        return RunBucketReader(settings)

    from tfcoroner.store.history.reader import HistoryReader

    return HistoryReader(settings.state_path)


def reading_settings(config: Path | None, state_dir: str | None, what: str, *, remote: bool) -> "Settings":
    from tfcoroner.settings import SYSTEM_STATE_DIR, load_settings

    settings = load_settings(config, {"state_dir": state_dir})
    is_the_users_own = not (remote or settings.state_dir) and settings.state_path != SYSTEM_STATE_DIR
    if is_the_users_own and SYSTEM_STATE_DIR.exists():
        click.echo(f"Reading your own {what}. For the service's, in {SYSTEM_STATE_DIR}, use sudo.", err=True)
    return settings
