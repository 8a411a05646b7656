"""What is kept of a command line: core's commands and flags, addresses, and the names of files."""

from collections.abc import Sequence

from tfcoroner.logs.outline.phrases import ADDRESS, DURATION, NUMBER
from tfcoroner.logs.syntax.addresses import module_instance, module_path
from tfcoroner.logs.syntax.markers import words_left_out
from tfcoroner.logs.syntax.patterns import compiled
from tfcoroner.logs.terraform.commands import OPERATIONS

COMMANDS = OPERATIONS | {
    *("list", "lock", "mirror", "mv", "new", "pull", "push"),
    *("replace-provider", "rm", "schema", "select", "delete"),
}
_SWITCHES = (
    "auto-approve|backend|compact-warnings|concise|destroy|detailed-exitcode|force|force-copy|get|input|json"
    "|ignore-remote-version|lock|migrate-state|no-color|raw|reconfigure|refresh|refresh-only|upgrade|verbose"
)
_PATH = r"[\w./ @+~-]{1,1000}"
_ANY_PATH = ".{1,4096}"
"""For a flag that takes nothing but a path."""
# By flag, the form of a value that may be kept.
_VALUES = {
    "parallelism": NUMBER,
    "lock-timeout": DURATION,
    "lockfile": "readonly",
    **dict.fromkeys(("target", "replace", "exclude"), f"{ADDRESS}|{module_path()}{module_instance()}"),
    **dict.fromkeys(("chdir", "var-file", "out", "state", "state-out", "backup", "plugin-dir"), _ANY_PATH),
    **dict.fromkeys(("generate-config-out", "config", "filter", "test-directory"), _ANY_PATH),
    **dict.fromkeys(("target-file", "exclude-file"), _ANY_PATH),
    "backend-config": _PATH,
    "var": "",
    "from-module": "",
}
_ASSIGNMENT = r"[A-Za-z_][\w-]{0,200}="


def outline_of_command(argv: Sequence[str]) -> list[str]:
    """Each argument stays in its place. It may be a script's, whose arguments can be anything."""
    kept, command, awaited = list(argv[:1]), None, None
    for argument in argv[1:]:
        flag = compiled(r"(?s)(--?([a-z-]+))(?:(=)(.*))?").fullmatch(argument)
        if awaited:
            safe, awaited = _value(awaited, argument), None
        elif compiled(rf"--?(?:{_SWITCHES})(?:=(?:true|false))?").fullmatch(argument):
            safe = argument
        elif flag and flag[2] in _VALUES:
            safe = f"{flag[1]}={_value(flag[2], flag[4])}" if flag[3] else argument
            awaited = None if flag[3] else flag[2]
        elif argument in COMMANDS:
            safe, command = argument, command or argument
        else:
            safe = argument if _is_operand(command, argument) else words_left_out(1)
            # What follows the address is an ID, even where it looks like another address.
            command = None if command == "import" and not argument.startswith("-") else command
        kept.append(safe)
    return kept


def _value(flag: str, value: str) -> str:
    if flag in ("var", "backend-config") and (name := compiled(_ASSIGNMENT).match(value)):
        return f"{name[0]}{words_left_out(1)}"
    return value if compiled(_VALUES[flag]).fullmatch(value) else words_left_out(1)


def _is_operand(command: str | None, argument: str) -> bool:
    """A plan's file, or an address."""
    if command in ("apply", "show"):
        return compiled(rf"(?=.*(?:plan|\.out$)){_PATH}").fullmatch(argument) is not None
    return command in ("import", "state", "taint", "untaint") and bool(compiled(ADDRESS).fullmatch(argument))
