"""Secrets that a flag, a name beside them or their encoding gives away."""

import re
from collections.abc import Iterator

from tfcoroner.logs.syntax.colours import COLOUR, COLOURS
from tfcoroner.redaction.batch import Batch
from tfcoroner.redaction.spans import Span
from tfcoroner.redaction.values import is_hidden, quoted_value

TELLING = rb"(?i:pass(?:word|wd|phrase)|secret|token|credential|(?:api|access|private|account)[_-]?key)"
"""A word that marks a name as a secret's."""

_QUOTE = rb"""\\{0,15}+["']"""
# Between two words of a command: in a shell, or in a list as Go, JSON or HCL prints one.
_NEXT_WORD = rb"(?:%b,? ?(?=%b)| ++)" % (_QUOTE, _QUOTE)
_WORD = re.compile(rb"""(?!-)(?>[^\s"'\\]++|\\++(?!["nr]|\r?$))++""", re.MULTILINE)
_NOT_THE_SECRET = rb"(?<!-stdin)(?<!-file)(?<!-name)(?<!-type)(?<!-path)(?<!-arn)(?<!-id)"
_FLAG_START = rb"""-(?:(?<![^\s"'\[]-)|(?<=\[0m-))"""
"""A dash that begins a word, which in a boxed error may come straight after a colour's end."""
_FLAG_NAME = rb"(?=[\w-]{0,40}?%b|-pass\b)[\w-]{1,80}+%b" % (TELLING, _NOT_THE_SECRET)
FLAG_ENDS_LINE = re.compile(rb" -(?:%b|(?P<user>u|-user))(?: \\)?(?=\r?$)" % _FLAG_NAME, re.MULTILINE)
"""Its value begins the next line, as where Terraform has wrapped a failed command."""
# Each is a word that the batch must hold, and what stands before the value.
_BEFORE_VALUE = [
    (hint, name, re.compile(pattern))
    for hint, name, pattern in (
        (b"-", "argument", _FLAG_START + _FLAG_NAME + _NEXT_WORD),
        (b"curl", "password", rb"curl\b[^\n|;]{0,500}?[\s\"'](?:-u|--user)(?:=|%b)?" % _NEXT_WORD),
        (b"login", "password", rb"login\b[^\n|;]{0,200}?[\s\"']-p%b" % _NEXT_WORD),
        (b"sshpass", "password", rb"sshpass%b(?:%b)?-p%b?" % (_NEXT_WORD, _QUOTE, _NEXT_WORD)),
        (b"mysql", "password", rb"mysql\w{0,5}\b[^\n|;]{0,200}? -p(?=\S)"),
    )
]
_SIGN = rb"(?:%b)? {0,80}+[:=] {0,80}+" % _QUOTE
_NAMED = rb"ame(?<=[Nn]ame)%b(?:%b)?(?=[\w./-]{0,80}?%b)[\w./-]{1,200}+(?:%b)?" % (
    _SIGN,
    _QUOTE,
    TELLING,
    _QUOTE,
)
NAMED_LINE = re.compile(_NAMED + rb",?%b(?=\r?$)" % COLOURS.encode(), re.MULTILINE)
"""A name whose value follows on a line of its own."""
_BETWEEN_KEYS = rb"(?>[\s,+~|-]|\xe2\x94\x82|\\{1,8}+[nt]|%b){0,200}+" % COLOUR.encode()
VALUE_KEY = rb"%b(?:%b)?[Vv]alue%b%b" % (_BETWEEN_KEYS, _QUOTE, COLOURS.encode(), _SIGN)
_PAIR = re.compile(_NAMED + VALUE_KEY.replace(rb"[\s,", rb"[ \t,"))

_BYTE_LISTS = [
    re.compile(pattern)
    for pattern in (
        rb"\[\](?:uint8|byte) ?\{(?P<secret>[\dxa-f, ]++)",
        rb"\[(?P<secret>\d{1,3}+(?>,? ?\b\d{1,3}+\b){7,}+)",
        # A dump: `00000010  5a 71 37 76  |Zq7v|`
        rb"0(?<![\w.]0)[0-9a-f]{6}0  (?P<secret>[0-9a-f]{2} [0-9a-f ]{2,50}+\|[^\r\n]{1,40}?\|)(?=\s|\\n|$)",
    )
]


def pair_spans(batch: Batch) -> Iterator[Span]:
    text = batch.text
    for pattern in _BYTE_LISTS:
        yield from ((*match.span("secret"), "bytes") for match in pattern.finditer(text))
    if not re.search(TELLING + rb"|-pass\b|curl|login|sshpass|mysql", batch.words):
        return
    present = [(name, pattern) for hint, name, pattern in _BEFORE_VALUE if hint in batch.words]
    for name, pattern in [*present, ("secret", _PAIR)]:
        position = 0
        while before := pattern.search(text, position):
            start, position = value_after(text, before.end())
            if not is_hidden(text, start, position):
                yield start, position, name


def value_after(text: bytes, start: int) -> tuple[int, int]:
    """The string or the word that starts here."""
    word = _WORD.match(text, start)
    return quoted_value(text, start) or (word.span() if word else (start, start))
