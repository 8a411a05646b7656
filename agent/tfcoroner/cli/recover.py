"""tfcoroner recover"""

import re
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tfcoroner.cli.options import json_option, settings_options
from tfcoroner.cli.results import echo_json, echo_text
from tfcoroner.cli.stored import remote_option
from tfcoroner.errors import UserError

if TYPE_CHECKING:
    from tfcoroner.cli.recoveries import RunRecovery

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
    from tfcoroner.cli.recoveries import Incidents, from_incident, from_saved

    if from_logs and not names:
        raise click.UsageError("--log needs at least one file, or - for standard input.")
    if not from_logs and (unit or names[1:] or any(Path(name).is_file() for name in names)):
        raise click.UsageError("Give one incident's ID. For files and units, add --log.")
    incidents = Incidents(config, state_dir, remote)
    ids = [name for name in names if _INCIDENT_ID.fullmatch(name) and not Path(name).exists()]
    if not from_logs:
        runs = [from_incident(incidents, *names)]
    elif len(ids) == 1 and names[1:]:
        files = [name for name in names if name not in ids]
        runs = [_with_ids(from_incident(incidents, *ids), from_saved(files, unit, incidents))]
    else:
        runs = from_saved(names, unit, incidents)
    if not names and (check or imports or as_json):
        click.echo("\n".join(_heading(runs[0])), err=True)
    if check:
        _check(_only(runs), click.get_current_context().meta[_JOB_COMMAND], imports, as_json=as_json)
        return
    if imports:
        from tfcoroner.outlets.imports import render_imports

        run = _only(runs)
        _write_imports(render_imports(run.recovery, run.tool, run.version), imports)
    if as_json and imports != "-":
        echo_json(_as_json(runs))
    elif not imports:
        echo_text("\n\n".join(paragraph for run in runs for paragraph in _as_text(run)))


def _with_ids(run: "RunRecovery", logged: "Sequence[RunRecovery]") -> "RunRecovery":
    from msgspec.structs import replace

    from tfcoroner.cli.own_secrets import redactor_for_saved_logs
    from tfcoroner.redaction.changes import redact_changes
    from tfcoroner.saved.recovery_ids import lacks_id, with_ids_from_logs

    joined = with_ids_from_logs(run.recovery.changes, [one.printed or [] for one in logged])
    lacked, lacks = (sum(map(lacks_id, changes)) for changes in (run.recovery.changes, joined))
    click.echo(f"The log gave {lacked - lacks:,} of the {lacked:,} IDs that the incident lacks.", err=True)
    clean = redact_changes(redactor_for_saved_logs(), joined)
    return replace(run, recovery=replace(run.recovery, changes=clean), printed=joined)


def _check(run: "RunRecovery", job_command: Sequence[str], imports: str | None, *, as_json: bool) -> None:
    from msgspec.structs import replace

    from tfcoroner.cli.own_secrets import redactor_for_saved_logs
    from tfcoroner.outlets.text.rehearsal import render_rehearsal
    from tfcoroner.saved.rehearsing import check_recovery

    def progress(text: str) -> None:
        click.echo(text, err=True)

    if run.notices and not run.recovery.changes:
        raise UserError(f"This log is of a later run. Check the death behind it: {run.notices[0].incident}.")
    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    recovery = replace(run.recovery, changes=run.printed or run.recovery.changes)
    checked = check_recovery(recovery, job_command, imports, progress)
    if imports:
        _write_imports(checked.imports, imports, replacing=checked.earlier_imports)
    result = redactor_for_saved_logs().struct(replace(checked.rehearsal, blocks=[]))
    if imports == "-":
        click.echo(render_rehearsal(result), err=True)
    elif as_json:
        echo_json(_as_json([run]) | {"steps": result.steps, "changes": result.changes, "check": result.check})
    else:
        echo_text(render_rehearsal(result))


def _as_text(run: "RunRecovery") -> list[str]:
    from tfcoroner.outlets.text.terminal import render_notice, render_recovery

    own = [render_recovery(run.recovery)] if run.recovery.steps or not run.notices else []
    return [*_heading(run), *map(render_notice, run.notices), *own]


def _heading(run: "RunRecovery") -> list[str]:
    from tfcoroner.outlets.text.terminal import printable, render_origin

    if run.incident:
        return [render_origin(run.incident, is_of_another_job=run.is_of_another_job)]
    return [f"Unit {printable(run.unit)}:"] if run.unit else []


def _as_json(runs: "list[RunRecovery]") -> dict[str, object]:
    from msgspec.structs import asdict

    from tfcoroner.cli.recoveries import combined

    units = [{"unit": run.unit, **asdict(combined([run]))} for run in runs if run.unit]
    notices, incident = [one for run in runs for one in run.notices], runs[0].incident
    origin = incident and {"id": incident.id, "time": incident.time, "run": incident.run}
    return {**asdict(combined(runs)), "incident": origin, "notices": notices, "units": units}


def _only(runs: "Sequence[RunRecovery]") -> "RunRecovery":
    from tfcoroner.saved.inputs import listed

    if len(runs) > 1:
        units = listed([run.unit for run in runs if run.unit])
        raise UserError(f"Each unit has a state of its own. Choose one with --unit: {units}.")
    return runs[0]


def _write_imports(text: str, output: str, replacing: str = "") -> None:
    from tfcoroner.outlets.imports_output import write_imports

    if output == "-":
        echo_text(text.rstrip("\n"))
    else:
        write_imports(output, text, replacing=replacing)
        click.echo(f"Wrote {output}.", err=True)
