"""Reads a process's command line: its provider, its version, its command and its flags."""

import re
from collections.abc import Mapping, Sequence

from tfcoroner.model.providers import ProviderId, provider_of_path
from tfcoroner.model.run_record import DEFAULT_PARALLELISM
from tfcoroner.redaction.arguments import shell_words

_VERSION = r"\d+\.\d+\.\d+(?:-[0-9A-Za-z.-]+)?"
_VERSION_IN_PATH = re.compile(
    rf"(?:terraform|tofu|tfenv|tofuenv)(?:/versions)?[-_/]?v?({_VERSION})(?:/(?:bin/|x64/|arm64/)?[^/]+)?$",
    re.IGNORECASE,
)
_COMMAND = re.compile(r"[a-z0-9][a-z0-9.-]{0,23}")
_PARALLELISM = re.compile(r"\0--?parallelism[=\0]([1-9][0-9]{0,8})(?=\0)")
_PLAN_FLAGS = frozenset(
    ("-target", "-target-file", "-exclude", "-exclude-file", "-destroy", "-refresh-only", "-var", "-var-file")
)
_GO_FALSE = ("0", "f", "F", "false", "FALSE", "False")


def provider_named(argv: Sequence[str]) -> ProviderId:
    """The provider that a command line runs."""
    # A script's own path follows its interpreter and that one's option.
    return next(filter(None, (provider_of_path(path[-1024:]) for path in argv[:3])), ProviderId())


def version_in_path(executable: str) -> str | None:
    """The version under which a version manager or a tool cache filed the binary."""
    match = _VERSION_IN_PATH.search(executable[-512:])
    return match[1] if match else None


def command_of(argv: Sequence[str]) -> str | None:
    word = next((argument for argument in argv[1:] if not argument.startswith("-")), "")
    return word if _COMMAND.fullmatch(word) else None


def flags_of(argv: Sequence[str], environ: Mapping[str, str]) -> set[str]:
    """The switches in force, as `-name` or `-name=false`, those from TF_CLI_ARGS included."""
    flags = {}
    for word in _all_arguments(argv, environ):
        if word.startswith("-"):
            name, _, value = word.lstrip("-").partition("=")
            flags[name] = f"-{name}=false" if value in _GO_FALSE else f"-{name}"
    return set(flags.values())


def has_plan_flags_in_environment(argv: Sequence[str], environ: Mapping[str, str]) -> bool:
    """Whether TF_CLI_ARGS narrows the plan, or gives it variables."""
    return not _PLAN_FLAGS.isdisjoint(flags_of(["", command_of(argv) or ""], environ))


def parallelism_of(argv: Sequence[str], environ: Mapping[str, str]) -> int:
    """How many resources core works on at once."""
    given = _PARALLELISM.findall("\0".join(["", *_all_arguments(argv, environ), ""]))
    return int(given[-1]) if given else DEFAULT_PARALLELISM


def _all_arguments(argv: Sequence[str], environ: Mapping[str, str]) -> list[str]:
    added = (environ.get(name, "") for name in (f"TF_CLI_ARGS_{command_of(argv)}", "TF_CLI_ARGS"))
    return [*(word for text in added for word in shell_words(text)), *argv[1:]]
