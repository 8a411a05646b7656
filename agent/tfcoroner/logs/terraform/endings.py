"""How shells, wrappers and CI systems say that a command or a job ended."""

import re
import signal

from tfcoroner.logs.facts import Ending
from tfcoroner.logs.syntax.markers import ENDING_MARKER
from tfcoroner.logs.syntax.names import role_of_name
from tfcoroner.model.programs import WRAPPERS, tool_named
from tfcoroner.model.verdict import Evidence

# The words of Go and of the shells for each signal.
SIGNALS = {
    "killed": "SIGKILL",
    "terminated": "SIGTERM",
    "interrupt": "SIGINT",
    "hangup": "SIGHUP",
    "quit": "SIGQUIT",
    "aborted": "SIGABRT",
    "segmentation fault": "SIGSEGV",
    "bus error": "SIGBUS",
    "illegal instruction": "SIGILL",
    "broken pipe": "SIGPIPE",
    "trace/breakpoint trap": "SIGTRAP",
    "bad system call": "SIGSYS",
    "cpu time limit exceeded": "SIGXCPU",
    "file size limit exceeded": "SIGXFSZ",
}
# Go gives the status -1, and Node null, to a process that a signal ended.
UNNAMED_SIGNAL = "a signal"
_GO_WORD = f"(?i:{'|'.join(SIGNALS)})"
_SHELL_WORD = (
    r"Killed|Terminated|Hangup|Aborted|Segmentation fault|Bus error|Illegal instruction|Bad system call"
    r"|(?:CPU time|File size) limit exceeded"
)

# `command` is what ended; without that group, the line is about the whole job or step.
_ENDINGS = tuple(
    re.compile(pattern)
    for pattern in (
        ENDING_MARKER,
        # run.sh: line 18: 30790 Killed   terraform plan
        rf"(?:(?!Error: )(?P<script>.{{0,300}}?): line \d+: +|\[\d+\][ +-]+)?(?P<pid>\d{{1,10}})? *"
        rf"(?P<word>{_SHELL_WORD})(?:: \d+)?"
        r"(?: \(core dumped\))?(?: {2,}(?P<command>\S.*)| (?P<short>\S{0,200}(?:terraform|tofu) .*))?$",
        rf"(?:zsh: |\[\d+\] +\d+ )(?P<word>{_GO_WORD})(?: \(core dumped\))? +(?P<command>\S.*)",
        rf"qemu: uncaught target signal \d+ \((?P<word>{_SHELL_WORD})\)",
        r"fish: Job \d+, '(?P<command>.{1,500})' terminated by signal (?P<name>SIG[A-Z]+)",
        r"(?:\w*make(?:\[\d+\])?: \*\*\* \[.{1,300}\]) (?:(?P<word>Killed|Terminated)"
        r"|Error (?P<code>\d{1,3}))",
        # Atlantis, Terragrunt and other Go wrappers
        rf".{{0,200}}?running \\?[\"'](?P<command>.{{1,2000}}?): (?:signal: (?P<word>{_GO_WORD})"
        rf"|exit status (?P<code>\d{{1,3}}))",
        rf"(?!Error: (?!signal)).{{0,300}}?signal: (?P<word>{_GO_WORD}): running "
        r"[\"'](?=.{0,300}(?:terraform|tofu)[\w.-]{0,20} )(?P<command>.{1,2000})[\"'] in ",
        rf"(?!Error: (?!signal))(?:\* |.{{0,300}}?(?:[Ee]rror|failed|exited|\])[^\"]{{0,300}}?:? )?signal: "
        rf"(?P<word>{_GO_WORD})(?: \(core dumped\))?(?:$|: running)",
        r"(?!Error: ).{0,200}?[Ff]ailed to (?:run|execute) (?:[Tt]erraform|tofu)[\w ]{0,40}: "
        r"exit status (?P<code>\d{1,3})$",
        r"(?:\* )?exit status (?P<code>\d{1,3})(?:$|: running \"(?P<command>.{1,2000})\" in \"[^\"]*\":?$)",
        # GitHub, Azure, GitLab, Jenkins, Buildkite, Cloud Build, CircleCI and systemd
        r"(?:Error: )?(?P<command>Terraform|OpenTofu) exited with code (?P<code>\d{1,3})",
        r"(?:Error: )?(?P<command>Terraform) command '\w{1,20}' "
        r"failed with exit code '(?P<code>\d{1,3}|null)'",
        r"(?:Error: )?The process '(?P<command>.{1,500})' failed with exit code (?P<code>\d{1,3}|null)",
        r"(?:Error: |ERROR: |🚨 Error: )?(?:Process completed|Bash exited|Job failed|script returned"
        r"|The command exited|Exited with"
        r"|[Cc]ommand terminated|build step \d+|Command did not exit successfully)"
        r".{0,300}?(?:code|status):? '?(?P<code>\d{1,3})\b",
        r"Operation failed: failed running (?P<command>.{1,100}) \(exit (?P<code>\d{1,3}|-1)\)",
        r"Operation failed: .{1,100}: failed running command \(exit (?P<code>\d{1,3}|-1)\)",
        r"(?:[\w.]{1,60}: )?Command '(?P<command>.{1,2000})' (?:died with <Signals\.(?P<name>SIG[A-Z]+)"
        r"|returned non-zero exit status (?P<code>\d{1,3}))",
        r"[\w.-]{1,100} exited with code (?P<code>\d{1,3})$",
        r"Exit code (?P<code>\d{1,3}) returned from process",
        r"Exit Code: +(?P<code>\d{1,3})$",
    )
)
_WORDS = re.compile(r"[^\s\"'\\/=;]+(?=[\s\"']|\\\"|$)")


def read_ending(text: str, evidence: Evidence, last_command: str | None = None) -> Ending | None:
    """None too when the line is about some other program."""
    match = next((match for pattern in _ENDINGS if (match := pattern.match(text))), None)
    if match is None:
        return None
    facts = match.groupdict()
    command = facts.get("command") or facts.get("short") or last_command
    # A shim named `terraform` runs "$BINARY" "$@".
    is_shim = command is not None and "$" in command and runs_core(facts.get("script") or "")
    names_core = command is not None and (is_shim or runs_core(command))
    wrapper = None if names_core else next((one for one in WRAPPERS if one.lower() in _words(command)), None)
    if command and not (names_core or wrapper or re.search(r"terragrunt|\$|\.sh\b|make\b", command)):
        return None
    ending = Ending(names_core=names_core, wrapper=wrapper, evidence=evidence)
    ending.names_tofu = any(tool_named(word) == "opentofu" for word in _words(command))
    ending.pid = int(facts["pid"]) if facts.get("pid") and names_core else None
    ending.signal = facts.get("name") or SIGNALS.get((facts.get("word") or "").lower())
    if facts.get("code") in ("-1", "null"):
        ending.signal = UNNAMED_SIGNAL
    elif facts.get("code"):
        ending.exit_code = int(facts["code"])
    return ending


def runs_core(command: str) -> bool:
    return any(role_of_name(word) == "core" for word in _words(command))


def _words(command: str | None) -> list[str]:
    """The first words of a command, without their folders. One of them names its program."""
    return _WORDS.findall((command or "")[:500].partition(" in ")[0].lower())[:8]


def fatal_signal(ending: Ending) -> str | None:
    """The signal that it names, or that a shell's status of 128+N stands for."""
    if (
        ending.signal
        or ending.exit_code is None
        or ending.exit_code - 128 not in (1, 2, 3, 4, 6, 7, 9, 11, 15)
    ):
        return ending.signal
    return signal.Signals(ending.exit_code - 128).name
