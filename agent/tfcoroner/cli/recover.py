"""tfcoroner recover"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from tfcoroner.cli.options import json_option, settings_options
from tfcoroner.cli.results import echo_json, echo_text
from tfcoroner.cli.stored import remote_option
from tfcoroner.errors import UserError

if TYPE_CHECKING:
    from tfcoroner.cli.recoveries import RunRecovery


@click.command("recover", short_help="Print the steps that mend what a dead run left.")
@click.argument("names", metavar="[ID | --log FILE...]", nargs=-1)
@click.option("--log", "from_logs", is_flag=True, help="Read saved logs or a bundle, as diagnose does.")
@click.option("--unit", metavar="NAME", help="With --log: only this unit of Terragrunt's.")
@click.option(
    "--imports",
    metavar="FILE",
    type=click.Path(dir_okay=False, allow_dash=True, readable=False),
    help="Write the import blocks to this new file, or - for standard output.",
)
@remote_option
@json_option
@settings_options
def command(
    names: tuple[str, ...],
    from_logs: bool,
    unit: str | None,
    imports: str | None,
    remote: bool,
    as_json: bool,
    config: Path | None,
    state_dir: str | None,
) -> None:
    """Print what the state may lack after a death, and the steps that mend it, in order.

    The newest incident by default. It only prints, and never touches a state, a lock or a cloud.
    Given the log of a later run that met a lock or "already exists", it names the death behind that.

    \b
    Examples:
      tfcoroner recover
      tfcoroner recover --imports recovered.tf 20261225T1053
      tfcoroner recover --log job.log
    """
    from tfcoroner.cli.recoveries import Incidents, from_incident, from_saved

    if from_logs and not names:
        raise click.UsageError("--log needs at least one file, or - for standard input.")
    if not from_logs and (unit or names[1:] or any(Path(name).is_file() for name in names)):
        raise click.UsageError("Give one incident's ID. For files and units, add --log.")
    incidents = Incidents(config, state_dir, remote)
    runs = from_saved(names, unit, incidents) if from_logs else [from_incident(incidents, *names)]
    if imports:
        _write_imports(runs, imports)
    if imports == "-":
        return
    if as_json:
        echo_json(_as_json(runs))
    elif not imports:
        echo_text("\n\n".join(paragraph for run in runs for paragraph in _as_text(run)))


def _as_text(run: "RunRecovery") -> list[str]:
    from tfcoroner.outlets.text.terminal import printable, render_notice, render_recovery

    heading = [f"Unit {printable(run.unit)}:"] if run.unit else []
    own = [render_recovery(run.recovery)] if run.recovery.steps or not run.notices else []
    return [*heading, *map(render_notice, run.notices), *own]


def _as_json(runs: "list[RunRecovery]") -> dict[str, object]:
    from msgspec.structs import asdict

    from tfcoroner.cli.recoveries import combined

    units = [{"unit": run.unit, **asdict(combined([run]))} for run in runs if run.unit]
    return {**asdict(combined(runs)), "notices": [one for run in runs for one in run.notices], "units": units}


def _write_imports(runs: "list[RunRecovery]", output: str) -> None:
    from tfcoroner.outlets.imports import render_imports
    from tfcoroner.saved.inputs import listed
    from tfcoroner.settings import expand_home

    if len(runs) > 1:
        units = listed([run.unit for run in runs if run.unit])
        raise UserError(f"Each unit has a state of its own. Choose one with --unit: {units}.")
    text = render_imports(runs[0].recovery, runs[0].tool, runs[0].version)
    if output == "-":
        echo_text(text.rstrip("\n"))
        return
    try:
        path = expand_home(output)
        # It may be part of the configuration, or hold the IDs that someone has looked up.
        if path.is_file() and path.stat().st_size and path.read_bytes() != text.encode():
            raise UserError(f"{output} exists already. Delete it, or name another file.")
        path.write_bytes(text.encode())
    except OSError as error:
        raise UserError(
            f"Cannot write {output}: {error.strerror}. Run this from the top of the job's checkout."
        ) from None
    click.echo(f"Wrote {output}.", err=True)
