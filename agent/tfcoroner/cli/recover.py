"""tfcoroner recover"""

import re
import signal
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tfcoroner.cli.options import json_option, settings_options
from tfcoroner.cli.results import echo_json, echo_text
from tfcoroner.cli.stored import open_reader, remote_option

if TYPE_CHECKING:
    from tfcoroner.saved.recoveries import Incidents, RunRecovery

_JOB_COMMAND = "tfcoroner.job_command"
_INCIDENT_ID = re.compile(r"\d{4}[\dTZ]*(?:-[0-9a-f]*)?")


class _WithJobCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Sets aside what follows `--`. Click would mix it with the names of the logs."""
        end = args.index("--") if "--" in args else len(args)
        if "--check" in args[:end]:
            args, ctx.meta[_JOB_COMMAND] = args[:end], args[end + 1 :]
        return super().parse_args(ctx, args)


@click.command("recover", cls=_WithJobCommand, short_help="Print the steps that mend what a dead run left.")
@click.argument("names", metavar="[ID] [--log FILE...] [-- [PROGRAM] ARGS...]", nargs=-1)
@click.option("--log", "from_logs", is_flag=True, help="Read saved logs or a bundle, as diagnose does.")
@click.option("--unit", metavar="NAME", help="With --log: only this unit of Terragrunt's.")
@click.option(
    "--check", is_flag=True, help="Rehearse the recovery with your own Terraform, in the root module."
)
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
    check: bool,
    imports: str | None,
    remote: bool,
    as_json: bool,
    config: Path | None,
    state_dir: str | None,
) -> None:
    """Print what the state may lack after a death, and the steps that mend it, in order.

    The newest incident by default. It never changes a state, a lock or a cloud.
    Given the log of a later run that met a lock or "already exists", it names the death behind that.
    Given an ID and the job's log, it takes from the log the IDs that the incident does not keep.

    With --check, it reads the real state and tries each import in a plan. That needs the job's
    credentials, and after -- the job's program and flags.

    \b
    Examples:
      tfcoroner recover
      tfcoroner recover --log job.log
      tfcoroner recover --check --imports recovered.tf 20261225T1053 -- -var-file=prod.tfvars
    """
    from tfcoroner.outlets.commands import RecoverySource
    from tfcoroner.saved.recoveries import Incidents, from_incident, only
    from tfcoroner.saved.recovery_output import heading, recoveries_json, recoveries_text

    if from_logs and not names:
        raise click.UsageError("--log needs at least one file, or - for standard input.")
    if not from_logs and (unit or names[1:] or any(Path(name).is_file() for name in names)):
        raise click.UsageError("Give one incident's ID. For files and units, add --log.")
    incidents = Incidents(
        partial(open_reader, config, state_dir, remote=remote),
        partial(RecoverySource.in_store, config=config, state_dir=state_dir, remote=remote),
    )
    runs = _from_logs(names, unit, incidents) if from_logs else [from_incident(incidents, *names)]
    if not names and (check or imports or as_json):
        click.echo(heading(runs[0]), err=True)
    if check:
        _check(only(runs), click.get_current_context().meta[_JOB_COMMAND], imports, as_json=as_json)
        return
    if imports:
        from tfcoroner.outlets.imports import render_imports

        run = only(runs)
        _write_imports(render_imports(run.recovery, run.tool, run.version), imports)
    if as_json and imports != "-":
        echo_json(recoveries_json(runs))
    elif not imports:
        echo_text(recoveries_text(runs))


def _from_logs(names: Sequence[str], unit: str | None, incidents: "Incidents") -> "list[RunRecovery]":
    """One of the names may be an incident's ID."""
    from tfcoroner.cli.own_secrets import redactor_for_saved_logs
    from tfcoroner.outlets.commands import with_commands
    from tfcoroner.saved.inputs import log_source
    from tfcoroner.saved.recoveries import from_incident, from_saved, with_logs
    from tfcoroner.saved.recovery_ids import lacks_id

    redactor = redactor_for_saved_logs()
    ids = [name for name in names if _INCIDENT_ID.fullmatch(name) and not Path(name).exists()]
    if len(ids) != 1 or not names[1:]:
        return from_saved(names, unit, incidents, redactor)
    stored, files = from_incident(incidents, *ids), [name for name in names if name not in ids]
    run = with_logs(stored, from_saved(files, unit, incidents, redactor), redactor)
    logs = [*log_source(files), *(["--unit", unit] if unit else [])]
    run.recovery = with_commands(run.recovery, incidents.source(*ids).with_logs(logs))
    lacked, lacks = (sum(map(lacks_id, changes)) for changes in (stored.recovery.changes, run.printed or []))
    click.echo(f"The log gave {lacked - lacks:,} of the {lacked:,} IDs that the incident lacks.", err=True)
    return [run]


def _check(run: "RunRecovery", job_command: Sequence[str], imports: str | None, *, as_json: bool) -> None:
    from tfcoroner.cli.own_secrets import redactor_for_saved_logs
    from tfcoroner.outlets.text.rehearsal import render_rehearsal
    from tfcoroner.saved.recovery_output import recoveries_json
    from tfcoroner.saved.rehearsing import check_recovery

    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    checked = check_recovery(run, job_command, imports, partial(click.echo, err=True))
    if imports:
        _write_imports(checked.imports, imports, replacing=checked.earlier_imports)
    result = redactor_for_saved_logs().struct(checked.rehearsal)
    if imports == "-":
        click.echo(render_rehearsal(result), err=True)
    elif as_json:
        own = {"steps": result.steps, "changes": result.changes, "check": result.check}
        echo_json(recoveries_json([run]) | own)
    else:
        echo_text(render_rehearsal(result))


def _write_imports(text: str, output: str, replacing: str = "") -> None:
    from tfcoroner.outlets.imports_output import write_imports

    if output == "-":
        echo_text(text.rstrip("\n"))
    else:
        write_imports(output, text, replacing=replacing)
        click.echo(f"Wrote {output}.", err=True)
