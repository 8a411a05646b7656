"""Text that is code, and never a value: Go frames, providers' names, and the unquoted parts of addresses.

A variable may hold a word of these by chance, as `internal` or `production`. Hiding it there would ruin the
evidence, and the text around the marker would give it away.
"""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from typing import Any

import msgspec
from msgspec import Struct

from tfcoroner.logs.syntax.addresses import resource_address
from tfcoroner.logs.terraform.progress_lines import PROGRESS_WORDS
from tfcoroner.model.providers import ProviderId
from tfcoroner.model.verdict import Call, Frame
from tfcoroner.redaction.spans import Span, line_end

MAX_NAMES = 2000

_PROVIDER, _VERSION, _TYPE = r"[a-z][a-z0-9-]*+", r"\d++\.[\w.+-]++", r"[a-z][a-z0-9_-]*+"
# By a field's name, and by its struct too where the name is a common one: the form that it must have.
_NAME_FIELDS: dict[str | tuple[type, str], str] = {
    "provider": _PROVIDER,
    "provider_address": r"[\w.:-]++/[\w-]++/[\w-]++",
    "provider_version": _VERSION,
    "resource_type": _TYPE,
    "rpc": r"[A-Z][A-Za-z]++",
    "function": r"[^\s.]++\.\S++",
    "address": r"[a-z][\w-]*+\..++",
    (Call, "type"): _TYPE,
    (Frame, "file"): r".+\.(?:go|s)",
    (ProviderId, "name"): _PROVIDER,
    (ProviderId, "version"): _VERSION,
}

# A key in an address that was itself quoted, any number of times.
_KEY = r'\\{0,7}+"(?>[^"\n]|(?<=\\)"(?!\])){0,1000}+"'
_QUOTED_KEY = re.compile(rf"\[{_KEY}\]".encode())
_ADDRESS = resource_address(_KEY)
_WORD_START = r"(?:(?<![\w./@~%+-])|(?<=\\[nt])|(?<=\[\dm)|(?<=\[\d\dm))"
_PATH = r"[\w./@~%+!-]"
_FORMS = (
    # A function with its arguments, and a file with its line.
    r"(?P<function>[\w~%/@-]++\.[\w~%/.@-]*+(?:\(\*?\w++(?:\[\.\.\.\])?\)[\w.-]*+)?)(?:\[\.\.\.\][\w.-]*+)?"
    r"\((?:[{)_]|0x|\.\.\.)",
    rf"created by (?P<creator>{_PATH}++(?:\(\*?\w++\)[\w.-]*+)?)",
    rf"(?P<file>{_PATH}++)(?:(?<=\.go)|(?<=\.s)):\d",
    # A plugin's file, a provider's address, and the ways in which core names a provider.
    rf"(?:{_PATH}{{0,300}}?/providers/|/)?(?P<source>(?:registry\.(?:terraform\.io|opentofu\.org)"
    rf"|(?<=providers/)[\w.-]++)/[\w-]++/{_PATH}++)",
    rf"{_PATH}{{0,300}}?(?P<plugin>terraform-provider-[\w.+-]++)",
    rf'provider(?: \\*+"|\[\\*+"(?:[\w.-]++/){{2}})(?P<block>{_PROVIDER})\\*+"',
    rf"(?:provider|Install(?:ing|ed)|Using|Finding|installed|of) (?P<short>(?:[\w-]++/)?{_PROVIDER})"
    r"(?= v?\d++\.\d| versions matching| from the dependency)",
    r'(?:tf_(?:\w{1,20}_type|provider_addr|rpc)|"resource_type)(?:=|":")(?P<field>[\w./-]++)',
    r'(?:resource|data) (?P<header>\\*+"[\w-]++\\*+" \\*+"[\w-]++\\*+")',
    # An address, where Terraform or a command has one.
    rf"(?P<working>{_ADDRESS})(?: \([\w -]{{1,40}}\))?: (?:{PROGRESS_WORDS}|Provisioning|Plan to|Drift)",
    rf"""(?:with |# |vertex \\*+"|import '?|-(?:target|replace)[= ]'?|to = |addr(?:ess)?": ?")"""
    rf"(?P<placed>(?=[a-z0-9]++_|module\.|data\.){_ADDRESS})",
    # Anywhere else, it must look like no other thing: a secret may stand before a full stop.
    rf"(?P<long>(?=module\.|data\.[a-z]){_ADDRESS})",
    r"[a-z][a-z0-9]*+_[a-z0-9_]++\.(?P<name>[a-z][a-z0-9_-]*+)(?![\w@]|\.\w++\.)",
    r"(?P<kind>[a-z][a-z0-9]*+)_[a-z0-9_]++\.[a-z]",
)


def outside_public_text(text: bytes, spans: Iterable[Span], names: Collection[bytes] = ()) -> Iterator[Span]:
    """Drops each span that lies wholly in public text. `names` are public wherever they stand."""
    start = end = -1
    starts: list[int] = []
    ends: list[int] = []
    for span in sorted(spans):
        if span[0] > end:
            start, end = text.rfind(b"\n", 0, span[0]) + 1, line_end(text, span[0])
            starts, ends = _reach(_public_stretches(text[start:end], names))
        place = bisect_right(starts, span[0] - start)
        if not place or ends[place - 1] < span[1] - start:
            yield span


def public_names(value: Any) -> set[bytes]:
    """The names that a struct's fields hold, which its prose may repeat in any form."""
    names: set[bytes] = set()
    waiting = [value]
    while waiting and len(names) < MAX_NAMES:
        item = waiting.pop()
        if isinstance(item, Struct):
            for field, part in msgspec.structs.asdict(item).items():
                if not isinstance(part, str):
                    waiting.append(part)
                elif _is_name(type(item), field, part):
                    names.add(part.encode(errors="replace"))
        elif isinstance(item, list | tuple):
            waiting += item
    return names


def _is_name(kind: type, field: str, text: str) -> bool:
    form = _NAME_FIELDS.get(field) or _NAME_FIELDS.get((kind, field))
    return form is not None and re.fullmatch(form, text) is not None


@cache
def _patterns() -> list[re.Pattern[bytes]]:
    return [re.compile(f"{_WORD_START}{form}".encode()) for form in _FORMS]


def _public_stretches(line: bytes, names: Collection[bytes]) -> Iterator[tuple[int, int]]:
    found = [match.span(match.lastgroup or 0) for pattern in _patterns() for match in pattern.finditer(line)]
    for name in names:
        # A summary gives a function without the folders of its package.
        for spelling in {name, name.rpartition(b"/")[2] if b"[" not in name else name} - {b""}:
            start = -len(spelling)
            while (start := line.find(spelling, start + len(spelling))) >= 0:
                found.append((start, start + len(spelling)))
    for start, end in found:
        position = start
        for key in _QUOTED_KEY.finditer(line, start, end):
            yield position, key.start()
            position = key.end()
        yield position, end


def _reach(stretches: Iterable[tuple[int, int]]) -> tuple[list[int], list[int]]:
    """Their starts in order, and beside each the furthest end so far."""
    starts, ends = [], [0]
    for start, end in sorted(stretches):
        starts.append(start)
        ends.append(max(end, ends[-1]))
    return starts, ends[1:]
