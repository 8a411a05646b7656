"""Writes the command lines of a recovery, for the reader of one outlet.

Each command names its own folder and workspace, so that any step can be skipped.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from tfcoroner.model.recovery import Recovery, Step, Workplace
from tfcoroner.model.verdict import Verdict, VerdictWithRuns, VerdictWithUnits
from tfcoroner.phrases import program, shell_word, version_tuple
from tfcoroner.recovery.arguments import as_typed, is_whole

AnyRecovery = TypeVar("AnyRecovery", bound=Recovery)
AnyVerdict = TypeVar("AnyVerdict", bound=Verdict)

_OWN_OPTIONS = ("--log", "--unit", "--remote", "--state-dir", "--config", "--imports")


class RecoverySource(NamedTuple):
    """How one reader's `tfcoroner recover` finds a run."""

    arguments: Sequence[str]
    needs_sudo: bool = False
    note: str = ""
    """A sentence on what the reader must fetch first."""

    @classmethod
    def in_store(
        cls,
        incident_id: str,
        config: Path | None = None,
        state_dir: str | None = None,
        *,
        remote: bool = False,
    ) -> "RecoverySource":
        """For someone who runs the commands as they ran this one."""
        words = ["--remote"] if remote else []
        words += ["--config", str(config.absolute())] if config else []
        words += ["--state-dir", str(Path(state_dir).absolute())] if state_dir else []
        return cls([*words, incident_id], needs_sudo=os.geteuid() == 0 and "SUDO_USER" in os.environ)

    @classmethod
    def in_bundle(cls, incident_id: str) -> "RecoverySource":
        return cls(
            ["--log", f"{incident_id}.tar.gz"], note="Put the incident's bundle in the checkout first."
        )

    def with_logs(self, arguments: Sequence[str]) -> "RecoverySource":
        """Adds the logs that have the IDs. Where the incident would need sudo, they stand alone."""
        return RecoverySource([*(() if self.needs_sudo else self.arguments), *arguments])


def with_commands(recovery: AnyRecovery, source: RecoverySource) -> AnyRecovery:
    """Call it after redaction, so that a value that was removed becomes a placeholder."""
    place = recovery.place
    if place.unit:
        source = source._replace(arguments=[*source.arguments, "--unit", place.unit])
    steps = [_with_command(step, place, source) for step in recovery.steps]
    return replace(recovery, steps=steps, command=_recover([], source))


def verdict_with_commands(verdict: AnyVerdict, source: RecoverySource) -> AnyVerdict:
    if isinstance(verdict, VerdictWithRuns):
        verdict = replace(verdict, runs=[verdict_with_commands(one, source) for one in verdict.runs])
    if isinstance(verdict, VerdictWithUnits):
        verdict = replace(verdict, units=[verdict_with_commands(one, source) for one in verdict.units])
    return replace(verdict, recovery=verdict.recovery and with_commands(verdict.recovery, source))


def _with_command(step: Step, place: Workplace, source: RecoverySource) -> Step:
    match step.program:
        case "core":
            return replace(step, command=_core(step.arguments, place))
        case "script":
            return replace(
                step, command=_inside(place, f"{_workspace(place)}sh {_core_words(step.arguments)}")
            )
        case "kill":
            return replace(step, command=_kill(step.arguments))
        case "recover" | "check":
            command = _check(step.arguments, place, source) if step.program == "check" else None
            text = f"{step.text} {source.note}".rstrip()
            return replace(step, text=text, command=command or _recover(step.arguments, source))
    return step


def _core(arguments: Sequence[str], place: Workplace) -> str:
    start, words = f"{_workspace(place)}{_program(place)}", _core_words(arguments)
    has_chdir = not place.under_terragrunt and (version_tuple(place.version) or (0, 14)) >= (0, 14)
    if has_chdir and (folder := _folder(place)):
        return f"{start} -chdir={folder} {words}"
    return _inside(place, f"{start} {words}")


def _recover(options: Sequence[str], source: RecoverySource) -> str:
    words = _own_words([*options, *source.arguments])
    return f"{'sudo ' * source.needs_sudo}tfcoroner recover {words}"


def _check(options: Sequence[str], place: Workplace, source: RecoverySource) -> str:
    """Only reading the incident needs sudo. Terraform must run as the user, who has the credentials."""
    folder = _folder(place)
    core = [_program(place), folder and f"-chdir={folder}", _core_words(place.arguments)]
    found_by = _own_words(source.arguments)
    fetch = f"sudo tfcoroner bundle -o - {found_by} | " if source.needs_sudo else ""
    check = f"tfcoroner recover --check {_own_words(options)} {'--log -' if fetch else found_by}"
    return f"{fetch}{_workspace(place)}{check} -- {' '.join(filter(None, core))}"


def _kill(pids: Sequence[str]) -> str:
    """By the time that someone reads this, a pid may belong to another program."""
    listed = f"ps -o pid=,comm= -p {shell_word(','.join(pids))}"
    return f"{listed} | awk '/terraform|tofu/ {{print $1}}' | xargs -r kill"


def _program(place: Workplace) -> str:
    return "terragrunt" if place.under_terragrunt else program(place.tool)


def _folder(place: Workplace) -> str | None:
    return None if place.directory in (None, ".") else _word(place.directory or "", "DIRECTORY")


def _workspace(place: Workplace) -> str:
    is_named = place.workspace not in (None, "default")
    return f"TF_WORKSPACE={_word(place.workspace or '', 'WORKSPACE')} " if is_named else ""


def _inside(place: Workplace, command: str) -> str:
    return f"(cd {folder} && {command})" if (folder := _folder(place)) else command


def _core_words(arguments: Sequence[str]) -> str:
    def word(argument: str) -> str:
        if not argument.startswith("-"):
            return _word(argument, "VALUE")
        name, equals, value = as_typed(argument).partition("=")
        return f"{shell_word(name)}={shell_word(value)}" if equals else shell_word(name)

    return " ".join(map(word, arguments))


def _own_words(arguments: Sequence[str]) -> str:
    return " ".join(word if word in _OWN_OPTIONS else _word(word, "FILE") for word in arguments)


def _word(text: str, placeholder: str) -> str:
    return shell_word(text) if is_whole(text) else placeholder
