"""Reads a command, and the scripts that it runs, to learn whether logging can be added without harm.

Every program that the command starts inherits the variables. One that sets TF_LOG itself would lose its log
to the private file, and one that hands them to another user or a container would make Terraform complain.
So whatever is not understood here counts as unsafe, which costs only some evidence.
"""

import os
import re
from collections.abc import Callable, Iterator
from itertools import islice

from tfcoroner.wrap.relay.command import program_path, start_of_file

MAX_SCRIPT_BYTES = 256 << 10
MAX_SCRIPTS = 64
MAX_TERRAGRUNT_FOLDERS = 2000

_START_NO_TERRAFORM = frozenset(
    """: [ [[ awk aws az base64 basename break case cat cd chmod continue cp curl cut date diff dirname done
    echo esac exit false fi for gcloud git grep head jq kill ln ls mkdir mktemp mv popd printf pushd pwd read
    realpath return rm sed seq set shift sleep sort tail tar tee test touch tr true ulimit umask uniq unset
    unzip wait wc which }""".split()  # noqa: SIM905
)
_COME_BEFORE_A_COMMAND = frozenset(
    "! { command do elif else env exec if nice prlimit then time timeout until while".split()  # noqa: SIM905
)
_SHELLS = frozenset({"sh", "bash", "dash", "ash"})
# The wrappers of setup-terraform, setup-opentofu and the version managers only choose a binary and run it.
_KNOWN_WRAPPER = re.compile(rb"\b(?:terraform-bin|tofu-bin|tfenv|tofuenv|asdf exec)\b")
_WORD = r"""(?:\\.|'[^']*'|"(?:\\.|[^"\\])*"|[^\s;&|()<>`'"\\])+"""
_TOKEN = rf"(?s)#[^\n]*|\\\n|\d?[<>]+&?[ \t]*(?!\()(?:{_WORD})?|(?P<word>{_WORD})|(?P<mark>\(\)|\S|\n)"


class LogReach:
    def __init__(self, environ: dict[str, str], is_core_name: Callable[[str], object]) -> None:
        self._environ, self._is_core_name = environ, is_core_name
        self._variables = dict(environ)
        self._functions: set[str] = set()
        self._scripts_left = MAX_SCRIPTS

    def is_safe(self, words: list[str], arguments: list[str]) -> bool:
        """Judges one command. `arguments` are those of the script that it stands in, from `$0` on."""
        if any("TF_LOG" in word for word in words):
            return False
        while words and (words[0] in _COME_BEFORE_A_COMMAND or re.match(r"[-\d]|\w+=", words[0])):
            self._assign(words[0])
            words = words[1:]
        if not words or words[0] in _START_NO_TERRAFORM or words[0] in self._functions:
            return True
        name, rest = words[0].rpartition("/")[2], words[1:]
        if name in ("export", "local", "readonly"):
            return all(map(self._assign, rest))
        if name == "trap":
            return not rest or self._is_safe_script(rest[0], arguments)
        if name in (".", "source"):
            return bool(rest) and self._is_safe_file(rest[0], arguments)
        if name in _SHELLS:
            return self._is_safe_shell(rest)
        if name == "terragrunt":
            return all(
                path and b"TF_LOG" not in start_of_file(path, MAX_SCRIPT_BYTES) for path in _hcl_files()
            )
        return self._is_safe_program(program_path(words[0], self._variables), rest)

    def _is_safe_program(self, path: str, rest: list[str]) -> bool:
        start = start_of_file(path, 4096)
        if self._is_core_name(path):
            if start.startswith(b"\x7fELF"):
                return True
            text = start_of_file(path, MAX_SCRIPT_BYTES)
            if _KNOWN_WRAPPER.search(text) and b"TF_LOG" not in text:
                return True
        shebang = start.partition(b"\n")[0]
        return shebang.startswith(b"#!") and self._is_safe_shebang(
            os.fsdecode(shebang[2:]).split(), path, rest
        )

    def _is_safe_shebang(self, words: list[str], path: str, rest: list[str]) -> bool:
        words = words[1:] if words and words[0].endswith("/env") else words
        is_shell = bool(words) and words[0].rpartition("/")[2] in _SHELLS
        return is_shell and self._is_safe_shell([*words[1:], path, *rest])

    def _is_safe_shell(self, words: list[str]) -> bool:
        letters = ""
        while words and words[0].startswith("-"):
            letters += words[0] if words[0] not in ("--noprofile", "--norc") else ""
            words = words[2:] if words[0].endswith("o") else words[1:]
        # Login and interactive shells read files of their own, and the others read their input.
        if not words or set(letters) & set("lis"):
            return False
        if (first := self._environ.get("BASH_ENV")) and not self._is_safe_file(first, []):
            return False
        if "c" in letters:
            return self._is_safe_script(words[0], words[1:])
        return self._is_safe_file(words[0], words)

    def _is_safe_file(self, path: str, arguments: list[str]) -> bool:
        text = start_of_file(path, MAX_SCRIPT_BYTES)
        return 0 < len(text) < MAX_SCRIPT_BYTES and self._is_safe_script(os.fsdecode(text), arguments)

    def _is_safe_script(self, text: str, arguments: list[str]) -> bool:
        self._scripts_left -= 1
        if self._scripts_left < 0 or "TF_LOG" in text:
            return False
        words: list[str] = []
        depth = 0
        for token in re.finditer(_TOKEN, f"{text}\n"):
            if word := token["word"]:
                inside = re.search(r"(?s)\$\((?!\()(.*)\)|`(.*)`", word)
                if inside and not self._is_safe_script(inside[1] or inside[2] or "", arguments):
                    return False
                words += self._expanded(word, arguments)
            elif mark := token["mark"]:
                if mark == "()":
                    self._functions.update(words[-1:])
                # A `)` that closes nothing ends a pattern of `case`. A quote here has no partner.
                elif mark in "'\"" or not ((mark == ")" and not depth) or self.is_safe(words, arguments)):
                    return False
                depth, words = max(0, depth + (mark == "(") - (mark == ")")), []
        return True

    def _expanded(self, word: str, arguments: list[str]) -> list[str]:
        """What is not known stays as it is written, and so names no program."""
        word = re.sub(r"""(?s)^(\w+=)?(["'])(.*)\2$""", r"\1\3", word)
        if word == "$@":
            return arguments[1:]
        known = self._variables | {str(number): one for number, one in enumerate(arguments)}
        return [re.sub(r"\$(\w+)|\$\{(\w+)\}", lambda found: known.get(found[1] or found[2], found[0]), word)]

    def _assign(self, word: str) -> bool:
        """Returns whether the word plainly names a variable."""
        name, equals, value = word.partition("=")
        if equals and name.isidentifier():
            self._variables[name] = value
        return name.isidentifier()


def _hcl_files() -> Iterator[str | None]:
    """Yields Terragrunt's files in and above the working folder, and None if there are too many."""
    above = here = os.getcwd()  # noqa: PTH109
    folders = os.walk(here)
    for folder, below, names in islice(folders, MAX_TERRAGRUNT_FOLDERS):
        below[:] = [name for name in below if not name.startswith(".")]
        yield from (f"{folder}/{name}" for name in names if name.endswith(".hcl"))
    if next(folders, None):
        yield None
    while above := above.rpartition("/")[0]:
        for _, _, names in islice(os.walk(above), 1):
            yield from (f"{above}/{name}" for name in names if name.endswith(".hcl"))
