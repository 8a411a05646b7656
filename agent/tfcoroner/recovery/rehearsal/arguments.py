"""Reads the job's command, and keeps only the arguments that shape its plan."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from tfcoroner.errors import UserError
from tfcoroner.recovery.arguments import JOB_FLAGS

_COMMANDS = ("apply", "plan", "destroy")
_VARIABLES = ("var", "var-file")
NARROWING = ("target", "target-file", "exclude", "exclude-file")
_KEPT_WITH_VALUE = (*_VARIABLES, *NARROWING, "replace", "parallelism")
_KEPT = ("destroy", "refresh-only")
_DROPPED_WITH_VALUE = ("lock-timeout", "out", "backup", "state-out", "deprecation", "json-into")
# Without a refresh, the plan would not find out which of the state's objects are gone.
_DROPPED = (
    *("auto-approve", "input", "lock", "json", "no-color", "concise", "compact-warnings", "refresh"),
    *("detailed-exitcode", "consolidate-warnings", "consolidate-errors", "show-sensitive", "non-interactive"),
)
_FROM_VARIABLES = ("TF_CLI_ARGS", "TF_CLI_ARGS_apply", "TF_CLI_ARGS_plan")


class JobCommand(Struct, kw_only=True):
    program: str | None = None
    folder: str = "."
    flags: list[str] = []
    """Each is one word, such as `-var=a=b`."""

    @classmethod
    def parse(cls, words: Sequence[str]) -> "JobCommand":
        """Reads `[PROGRAM] [-chdir=DIR] [apply] [FLAGS]`."""
        job, rest = cls(), list(words)
        if rest and not rest[0].startswith("-") and rest[0] not in _COMMANDS:
            job.program = rest.pop(0)
        if rest and rest[0].startswith("-chdir="):
            job.folder = rest.pop(0).removeprefix("-chdir=")
        if rest and rest[0] in _COMMANDS and rest.pop(0) == "destroy":
            rest.append("-destroy")
        job.flags = plan_flags(rest)
        return job

    @property
    def is_terragrunt(self) -> bool:
        return "terragrunt" in Path(self.program or "").name


def plan_flags(words: Sequence[str]) -> list[str]:
    """Refuses a flag that it does not know, since that one might write something."""
    kept, rest = [], iter(words)
    for word in rest:
        name, has_value, value = word.lstrip("-").partition("=")
        if word == JOB_FLAGS:
            raise UserError(
                f"Replace {JOB_FLAGS} with the flags of the job's own plan, such as -var, -target or"
                " -destroy. If it had no others, leave the word out."
            )
        if not word.startswith("-"):
            raise UserError(
                "--check makes its own plan, so it takes no saved plan. After --, give the program and the"
                " flags that the job planned with, such as: -- terraform -var-file=prod.tfvars"
            )
        if name in (*_KEPT_WITH_VALUE, *_DROPPED_WITH_VALUE) and not has_value:
            value = next(rest, "")
        if name in _KEPT_WITH_VALUE:
            kept.append(f"-{name}={value}")
        elif name in _KEPT:
            kept += [f"-{name}"] if value != "false" else []
        elif name not in (*_DROPPED, *_DROPPED_WITH_VALUE):
            raise UserError(f"--check cannot pass -{name} to a plan that only reads. Leave it out.")
    return kept


def flags_in(environ: Mapping[str, str]) -> list[str]:
    """Returns the flags that core would take from its environment."""
    flags = []
    for variable in _FROM_VARIABLES:
        try:
            flags += plan_flags(shlex.split(environ.get(variable, "")))
        except (UserError, ValueError) as error:
            raise UserError(f"In {variable}: {error}") from None
    return list(dict.fromkeys(flags))


def flag_name(flag: str) -> str:
    return flag.lstrip("-").partition("=")[0]


def variable_flags(flags: Sequence[str]) -> list[str]:
    return [flag for flag in flags if flag_name(flag) in _VARIABLES]
