"""Reads core's command line where a shell, a CI system or TF_LOG echoes it."""

import re
import shlex

from tfcoroner.logs.facts import Command
from tfcoroner.model.programs import tool_named

OPERATIONS = frozenset(
    """
    apply console destroy env fmt force-unlock get graph import init login logout metadata modules output plan
    providers query refresh show stacks state taint test untaint validate version workspace
    """.split()  # noqa: SIM905
)
_CALL = (
    r"(?:\w{1,100}=\S{0,500} |timeout (?:-\S+ (?:[A-Z\d]\w* )??)*\d\S* |time |exec |cd (?P<folder>\S+) && "
    r"|tfcoroner run (?:\S+ ){0,9}?)*(?P<words>[\w./~@+-]{0,300}(?:terraform|tofu)[\w.-]{0,20} .*)"
)
_ECHO = re.compile(rf"(?:(?:[\w.-]+@[\w.-]+:\S*?)?\$|\++|##\[group\]Run|Run|\[command\]) ?{_CALL}")
_REPORTED = re.compile(rf" {{2,}}{_CALL}")
# A wrapper may have run a whole script, of which any command may have been the one that ended.
_QUOTED = re.compile(rf"""running ["'](?:(?:ba)?sh -c["' ]+)?(?!.*(?:;|&&|\|\||\\n)){_CALL}""")
_PLACE = re.compile(r"""["'] in \\?["']""")
_UNSEEN = "..."
"""Stands for the rest of a command that goes on beyond its line, so that its flags do not count as known."""
_LOGGED = re.compile(r'"((?:[^"\\]|\\.)*)"')


def echoed_command(text: str) -> Command | None:
    """Reads a line such as `$ terraform apply`."""
    return _of_call(_ECHO.match(text))


def reported_command(text: str) -> Command | None:
    """Reads the command in a shell's line such as `812 Killed     terraform apply`, or in Atlantis's."""
    command, *place = _PLACE.split(text, maxsplit=1)
    quoted = _QUOTED.search(command.replace('\\"', '"')) if place else None
    return _of_call(quoted or _REPORTED.search(text))


def logged_command(text: str) -> Command | None:
    """Reads TF_LOG's `CLI args: []string{"terraform", "apply"}`."""
    return _of_words([word.replace('\\"', '"') for word in _LOGGED.findall(text)])


def _of_call(call: re.Match[str] | None) -> Command | None:
    if call is None:
        return None
    lexer = shlex.shlex(call["words"], posix=True, punctuation_chars="|&;<>")
    lexer.whitespace_split = True
    words: list[str] = []
    try:
        for word in lexer:
            if word[:1] in ("|", "&", ";", "<", ">"):
                # The 2 of `2>&1` is no argument.
                del words[len(words) - (word[0] == ">" and words[-1] in ("1", "2")) :]
                break
            words.append(word)
    except ValueError:
        words.append(_UNSEEN)  # The line ends inside a quote, or with a backslash.
    return _of_words(words, call["folder"])


def _of_words(words: list[str], folder: str | None = None) -> Command | None:
    operation = next((word for word in words[1:] if not word.startswith("-")), None)
    if words[1:] in (["-version"], ["--version"], ["-v"]):
        operation = "version"
    if operation not in OPERATIONS or not tool_named(words[0].removesuffix(".exe")):
        return None
    chdir = next((word.partition("=")[2] for word in words if word.startswith("-chdir=")), None)
    return Command(words=words, operation=operation, folder="/".join(filter(None, (folder, chdir))) or None)
