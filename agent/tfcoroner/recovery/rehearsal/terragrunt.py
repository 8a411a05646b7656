"""Asks Terragrunt how it would run a plan, so that the rehearsal can run core in the same way itself."""

import os
import select
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from tfcoroner.errors import UserError
from tfcoroner.model.json_errors import BAD_JSON
from tfcoroner.recovery.rehearsal.arguments import plan_flags
from tfcoroner.recovery.rehearsal.core import CoreLaunch
from tfcoroner.recovery.rehearsal.sandbox import STOP_SECONDS, Sandbox, path_of

_CORE_VARIABLES = ("TG_TF_PATH", "TERRAGRUNT_TFPATH")
# An automatic `init` may create the state's bucket, or move the state.
_NO_INIT = {"TG_NO_AUTO_INIT": "true", "TERRAGRUNT_AUTO_INIT": "false"}
_NO_QUESTIONS = {"TG_NON_INTERACTIVE": "true", "TERRAGRUNT_NON_INTERACTIVE": "true"}
# It stands in for core. A plan waits until the rehearsal is over, so that what a hook set up is still there.
_STAND_IN = """#!/bin/sh
[ "$1" = plan ] || exec {core} "$@"
shift
exec {python} -I -c '
import json, os, sys
with open("{release}") as release:
    with open("{report}", "w") as report:
        print(json.dumps([os.getcwd(), dict(os.environ), sys.argv[1:]]), file=report)
    release.read()
' "$@"
"""


@contextmanager
def terragrunt_launch(box: Sandbox, unit: CoreLaunch, dead_core: str | None) -> Iterator[CoreLaunch]:
    """Gives core's folder, environment and flags, with the unit's inputs and its extra arguments."""
    environ = {**unit.environ, **_NO_INIT, **_NO_QUESTIONS}
    core = _core(box, unit, environ, dead_core)
    report, to_report = os.pipe()
    from_release, release = os.pipe()
    stand_in = box.folder / Path(core).name
    stand_in.write_text(
        _STAND_IN.format(
            core=shlex.quote(core),
            python=shlex.quote(sys.executable),
            report=path_of(to_report),
            release=path_of(from_release),
        )
    )
    stand_in.chmod(0o700)
    environ |= dict.fromkeys(_CORE_VARIABLES, str(stand_in))
    with (
        open(report, "rb") as reports,
        open(to_report, "wb"),
        open(from_release, "rb"),
        open(release, "wb") as held,
        box.start([unit.program, "plan", *unit.flags], unit.folder, environ, subprocess.DEVNULL) as process,
    ):
        while not select.select([reports], [], [], 0.1)[0]:
            if process.poll() is not None:
                raise UserError(
                    "Terragrunt stopped before it began a plan. Run `terragrunt init` and then"
                    " `terragrunt plan -lock=false` in this unit, to see why."
                )
        folder, variables, words = msgspec.json.decode(reports.readline())
        try:
            yield CoreLaunch(program=core, folder=Path(folder), environ=variables, flags=plan_flags(words))
        finally:
            held.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(STOP_SECONDS)


def _core(box: Sandbox, unit: CoreLaunch, environ: Mapping[str, str], dead_core: str | None) -> str:
    """Returns the path of the core that Terragrunt would choose."""
    name = next(filter(None, map(environ.get, _CORE_VARIABLES)), None)
    for words in () if name else (["info", "print"], ["terragrunt-info"]):
        with suppress(*BAD_JSON):
            printed = box.run([unit.program, *words], unit.folder, environ).stdout
            info = msgspec.json.decode(printed, type=dict[str, object])
            if name := str(info.get("terraform_binary") or info.get("TerraformBinary") or ""):
                break
    if path := shutil.which(name or dead_core or "terraform"):
        return str(Path(path).absolute())
    raise UserError("Cannot find the Terraform or OpenTofu that Terragrunt runs. Name it in TG_TF_PATH.")
