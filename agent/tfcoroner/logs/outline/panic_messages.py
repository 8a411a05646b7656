"""What is kept of a panic's message, which the program that crashed may have built from a job's values."""

import functools
from importlib import resources

from tfcoroner.logs.outline.phrases import NUMBER, Phrases, keep_only
from tfcoroner.logs.syntax.patterns import compiled

MAX_UNLISTED_LETTERS = 7
"""A longer word is kept only if it is in `long_words.txt`."""

_HEX = r"0x[0-9a-f]{1,16}"
_GO_TYPE = (
    r"(?:(?>[*]|\[\d{0,9}\]|map\[[\w.]{1,100}\]|(?:<-)?chan ){0,8}+"
    r"(?:(?:interface|struct) ?\{\}|nil|func\(\)|[\w./-]{1,200}+(?:\[[\w./*,\[\] {}-]{1,300}\])?))"
)
_START = r"(?:(?:panic|PANIC|fatal error): )?"
_RECOVERED = r" \[recovered(?:, repanicked)?\]$"
# The runtime's messages have slots only for numbers and the names of types.
_RUNTIME_MESSAGES = (
    r"invalid memory address or nil pointer dereference|(?:integer|floating point) (?:overflow|error)",
    r"(?:index|slice bounds) out of range(?: \[[\d:-]{1,64}\](?: with (?:length|capacity) \d{1,20})?)?",
    rf"interface conversion: {_GO_TYPE} is (?:{_GO_TYPE}, )?not {_GO_TYPE}"
    r"(?:: missing method \w{1,100}| \(types from different (?:packages|scopes)\))?",
    rf"(?:comparing uncomparable|hash of unhashable) type:? {_GO_TYPE}",
    r"value method [\w./\[\]-]{1,300} called using nil \*\w{1,100} pointer",
    rf"cannot convert slice with length {NUMBER} to (?:array or )?pointer to array with length {NUMBER}",
    r"(?:(?:make|grow)slice|makechan|unsafe\.(?:Slice|String)): (?:len|cap|size) out of range",
    r"assignment to entry in nil map|integer divide by zero|negative shift amount",
    r"panic called with nil argument(?: \(obsolete and should not happen\))?",
    r"(?:send on|close of) (?:closed|nil) channel",
    r"concurrent map (?:read and map write|writes|iteration and map write)",
    r"sync: (?:negative WaitGroup counter|R?[Uu]nlock of unlocked (?:RW)?[Mm]utex"
    r"|WaitGroup is reused before previous Wait has returned)",
    r"all goroutines are asleep - deadlock!|stack overflow|thread exhaustion|newosproc|fault",
    rf"goroutine stack exceeds {NUMBER}-byte limit|program exceeds {NUMBER}-thread limit",
    rf"unexpected (?:fault address {_HEX}|signal during runtime execution)|fatal: morestack on \w{{2,7}}",
    rf"out of memory(?:: cannot allocate {NUMBER}-byte block \({NUMBER} in use\))?",
    r"cannot (?:allocate memory|map pages in arena address space|reserve arena virtual address space)",
    r"failed to (?:reserve page (?:summary|bitmap) memory|commit pages)",
    rf"failed to create new OS thread \(have {NUMBER} already; errno={NUMBER}\)",
    rf"VirtualAlloc of {NUMBER} bytes failed with errno={NUMBER}",
    r"pthread_create failed: (?:Resource temporarily unavailable|Operation not permitted)",
)
_WHOLE = rf"{_START}(?:runtime(?: error|/cgo)?: )?(?:{'|'.join(_RUNTIME_MESSAGES)})(?:{_RECOVERED})?"
# These tell the kind of a fault, also inside another program's message.
_RUNTIME_WORDS = Phrases(
    r"^(?:panic|PANIC|fatal error|runtime(?:/cgo)?):|^SIG[A-Z]{3,4}: [a-zA-Z/ -]{1,40}$|runtime(?: error)?:",
    rf"unexpected (?:fault address {_HEX}|signal)|fatal: morestack|\(have {NUMBER} already; errno={NUMBER}\)",
    rf"out of memory|cannot allocate (?:memory|{NUMBER}-byte block \({NUMBER} in use\))|VirtualAlloc of",
    r"failed to (?:reserve page|commit pages|create new OS thread)",
    r"cannot (?:reserve arena|map pages in arena)",
    r"invalid memory address or nil pointer dereference|(?:index|slice bounds) out of range",
    r"interface conversion|assignment to entry in nil map|integer divide by zero|(?:make|grow)slice:",
    r"(?:closed|nil) channel|concurrent map(?: (?:read and map write|writes|iteration and map write))?",
    r"stack overflow|goroutine stack exceeds|all goroutines are asleep|newosproc|pthread_create failed",
    rf"thread exhaustion|program exceeds {NUMBER}-thread limit|{_RECOVERED.lstrip()}",
)
_GO_PACKAGE = r"(?:(?:reflect|regexp|strings|bytes|sync|time|context|runtime(?: error)?): )?"
_WORD = r"(?P<word>[A-Z]?[a-z]+(?:n't|'s)?|[A-Z]{1,4})(?P<mark>[,.:;!]?)(?: |$)"
_ANNOUNCES_A_VALUE = ("key", "passphrase", "password", "secret", "token", "credential", "credentials")
_ENDINGS = ("", "s", "es", "d", "ed", "ing", "ly")


def kept_of_message(line: str, *, has_stack: bool, is_thrown: bool = False) -> str:
    """Keeps the Go runtime's own message whole, and of any other the plain words with which it begins.

    Only a stack shows that the line is Go's at all. `is_thrown` says that the runtime raised it.
    """
    if is_thrown or compiled(_WHOLE).fullmatch(line):
        return line
    return keep_only(
        line, [(0, _end_of_plain_words(line) if has_stack else 0), *_RUNTIME_WORDS.stretches(line)]
    )


def _end_of_plain_words(line: str) -> int:
    """Stops before a word that could be a value, and after a colon or a word such as `password`."""
    start = compiled(_START + _GO_PACKAGE).match(line)
    position = start.end() if start else 0
    while (found := compiled(_WORD).match(line, position)) and _is_plain(word := found["word"].lower()):
        position = found.end()
        if found["mark"] == ":" or word in _ANNOUNCES_A_VALUE:
            break
    return len(line[:position].rstrip())


def _is_plain(word: str) -> bool:
    stems = {word.removesuffix(ending) for ending in _ENDINGS}
    listed = _long_words()
    return len(word) <= MAX_UNLISTED_LETTERS or any(stem in listed or f"{stem}e" in listed for stem in stems)


@functools.cache
def _long_words() -> frozenset[str]:
    return frozenset(resources.files(__package__).joinpath("long_words.txt").read_text().split())
