import sys

import click

from tfcoroner.cli.options import json_option
from tfcoroner.cli.results import echo_json, echo_text


@click.command("diagnose")
@json_option
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
def command(files: tuple[str, ...], as_json: bool) -> None:
    """Give a verdict on a run from its saved logs.

    Where they hold several runs, the verdict is that of the worst, and the others that failed are listed.

    Each FILE is the run's output, a TF_LOG file, or a kernel or journal log, in any order.
    It may also be a folder, a CI system's zip of logs, a tar archive or an incident's bundle,
    and it may be compressed with gzip or xz. - is standard input. The values of this command's
    own environment variables are removed from what it quotes.

    \b
    Examples:
      tfcoroner diagnose job.log
      tfcoroner diagnose logs_1234.zip
      sudo dmesg | tfcoroner diagnose job.log -
    """
    from tfcoroner.cli.own_secrets import redactor_for_saved_logs
    from tfcoroner.diagnosis.wording.shorten import shorten
    from tfcoroner.outlets.commands import RecoverySource, verdict_with_commands
    from tfcoroner.outlets.text.terminal import render_verdict, wants_colour
    from tfcoroner.saved.inputs import log_source, read_saved
    from tfcoroner.saved.verdict import verdict_of

    verdict = verdict_of(read_saved(files))
    verdict = shorten(redactor_for_saved_logs().struct(verdict))
    verdict = verdict_with_commands(verdict, RecoverySource(log_source(files)))
    if as_json:
        echo_json(verdict)
    else:
        echo_text(render_verdict(verdict, colour=wants_colour(sys.stdout)))
