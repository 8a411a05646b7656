"""Reads core's command line: what it may do to a state, and which flags decided its plan."""

import re
from collections.abc import Sequence

from tfcoroner.logs.syntax.markers import has_words_left_out
from tfcoroner.phrases import is_usable_argument
from tfcoroner.redaction.spans import MARKER_START

JOB_FLAGS = "JOB_FLAGS"
"""Stands for flags that are not known. Core refuses it as it is, so a pasted command cannot do too much."""

_PLACEHOLDERS = {
    "-target": "ADDRESS",
    "-exclude": "ADDRESS",
    "-target-file": "FILE",
    "-exclude-file": "FILE",
    "-var-file": "FILE",
    "-state": "FILE",
}
_NARROWING = ("-target", "-exclude")
_TAKE_A_VALUE = {*_PLACEHOLDERS, "-var", "-replace", "-parallelism", "-lock-timeout", "-state-out", "-backup"}
_TAKE_A_VALUE |= {"-out", "-generate-config-out"}
_FALSE = ("0", "f", "F", "false", "FALSE", "False")
# An echoed command may hold a variable that the shell had not yet expanded, or a CI system's mask.
_NOT_THE_VALUE = re.compile(r"\$[\w{(]|\*\*\*|\[MASKED\]")

_READ_ONLY = frozenset(
    "fmt get graph login logout metadata modules output providers show validate version".split()  # noqa: SIM905
)
_READ_ONLY_SUBCOMMANDS = ("list", "show", "pull", "identities", "select")


class CommandLine:
    """`words` are empty where the evidence shows only the `operation`, or not even that."""

    def __init__(self, words: Sequence[str], operation: str | None) -> None:
        self.operation, self.is_known = operation, operation in words[1:]
        self._flags: list[tuple[str, str]] = []
        self._operands: list[str] = []
        rest = iter(words[words.index(operation, 1) + 1 :] if operation and self.is_known else ())
        for word in rest:
            if not word.startswith("-"):
                self._operands.append(word)
                continue
            name, equals, value = word.lstrip("-").partition("=")
            if not equals and f"-{name}" in _TAKE_A_VALUE:
                value = next(rest, "")
            self._flags.append((f"-{name}", value))

    def is_on(self, flag: str, *, default: bool = False) -> bool:
        values = [value for name, value in self._flags if name == flag]
        return values[-1] not in _FALSE if values else default

    @property
    def changes_resources(self) -> bool:
        """Whether it can ask a provider for a change. An unknown command can do anything."""
        return self.operation in ("apply", "destroy", "test", None)

    @property
    def only_reads(self) -> bool:
        """Whether it leaves the state's contents as they are. It may still take the lock."""
        return self.operation in ("plan", "console", "query") or self.only_installs or self._never_locks

    @property
    def edits_the_state(self) -> bool:
        """Whether it writes the state without changing any resource, as `state mv` does."""
        return not (self.changes_resources or self.only_reads)

    @property
    def only_installs(self) -> bool:
        """Whether it is a plain `init`, which locks only for the moment in which it makes an empty state."""
        migrates = self.is_on("-migrate-state") or self.is_on("-force-copy")
        return self.operation == "init" and self.is_known and not migrates

    @property
    def locks(self) -> bool:
        return not self._never_locks and self.operation != "test" and self.is_on("-lock", default=True)

    @property
    def can_hold_a_lock(self) -> bool:
        """Whether a command of its kind holds the lock for longer than a moment, whatever its `-lock`."""
        return self.operation not in ("test", None) and not (self._never_locks or self.only_installs)

    @property
    def may_use_a_saved_plan(self) -> bool:
        """A word that the outline left out counts too, since it may have been any operand or flag."""
        return not self.is_known or bool(self._operands)

    def plan_flags(self, *, under_terragrunt: bool) -> list[str]:
        """Returns the flags that give the same plan again. An unknown value becomes a placeholder."""
        flags = ["-destroy"] * (self.operation == "destroy" or self.is_on("-destroy"))
        kept = [(name, value) for name, value in self._flags if name in _PLACEHOLDERS]
        for name, value in sorted(kept, key=lambda flag: not flag[0].startswith(_NARROWING)):
            # Terragrunt adds its own files again.
            if not (under_terragrunt and name == "-var-file"):
                flags.append(as_typed(f"{name}={value}"))
        flags += ["-refresh-only"] * (self.operation == "refresh" or self.is_on("-refresh-only"))
        # A variable's value may be a secret, and core would take any placeholder for the value itself.
        return flags + [JOB_FLAGS] * any(name == "-var" for name, _ in self._flags)

    @property
    def _never_locks(self) -> bool:
        if self.operation in ("state", "workspace", "env"):
            subcommand = next(iter(self._operands), None)
            return subcommand in _READ_ONLY_SUBCOMMANDS and not self.is_on("-or-create")
        return self.operation in _READ_ONLY


def is_narrowed(flags: Sequence[str]) -> bool:
    return any(flag.startswith(_NARROWING) for flag in flags)


def is_known(flag: str) -> bool:
    return flag != JOB_FLAGS and flag.partition("=")[2] not in _PLACEHOLDERS.values()


def as_typed(flag: str) -> str:
    """Returns the flag, with a placeholder for a value that is no longer what the job gave."""
    name, equals, value = flag.partition("=")
    if not equals or is_literal(value):
        return flag
    return f"{name}={_PLACEHOLDERS.get(name, 'VALUE')}"


def is_literal(value: str) -> bool:
    """Whether it is the value that core got, and not the name of a variable or a mask."""
    return is_whole(value) and not _NOT_THE_VALUE.search(value)


def is_whole(value: str) -> bool:
    """Whether a value can stand in a command, and neither the outline nor a redaction has cut it."""
    return is_usable_argument(value) and MARKER_START not in value and not has_words_left_out(value)
