"""Secrets that go on for several lines: private keys, HTTP dumps, and a secret key's long value."""

import re
from collections.abc import Callable, Generator, Iterator
from heapq import merge

from tfcoroner.logs.go.trace_start import MAY_START
from tfcoroner.logs.syntax.colours import COLOUR, COLOURS
from tfcoroner.redaction.http_fields import REQUEST_ID, header_fields
from tfcoroner.redaction.pairs import FLAG_ENDS_LINE, NAMED_LINE, VALUE_KEY, value_after
from tfcoroner.redaction.spans import Span, line_end
from tfcoroner.redaction.values import is_hidden

Reader = Generator[list[Span], bytes, list[Span]]
"""Is sent a block's lines, and answers each with its spans. It returns when the block is over."""

_TIME = rb"\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d[\d.:+Z-]{0,20}+"
_LEVEL = rb"\[(?:TRACE|DEBUG|INFO|WARN|ERROR)\]"
RECORD = re.compile(rb'(?m)^(?:%b %b|\{"@)' % (_TIME, _LEVEL))
# Core puts its own prefix on each line that an older provider writes, or wraps the line in JSON.
_RELAYED = re.compile(
    rb'%b %b ++(?:provider|plugin)\.terraform-provider-[^\s:]++: ?|\{"@level":"debug","@message":"'
    rb'(?=.*"@module":"provider\.terraform-provider-)' % (_TIME, _LEVEL)
)
_JSON_TEXT = re.compile(rb'(?>[^"\\]++|\\.)*+')
_TAGGED = re.compile(rb"(?:%b )?%b" % (_TIME, _LEVEL))
_TEXT_FIELDS = re.compile(rb' (?:@caller=|@module=|timestamp="?2\d{3}-)')
_JSON_FIELDS = re.compile(rb',"(?:@caller|timestamp)":"')
# No block may swallow the death that cut it short.
_DEATH = re.compile(
    rb"%b(?:%b|goroutine \d|Stack trace from |!{20}|Error: |\xe2\x95\xb7)"
    % (COLOURS.encode(), MAY_START.encode())
)
_KEPT_IN_A_DUMP = re.compile(
    rb"(?:HTTP/[\d.]++ \d{3}[\w ]*+|[A-Z]{3,7} [^\s?]++ HTTP/[\d.]++|[\w-]{0,40}?%b: [\w=+/:.-]++)(?:\\r)?"
    % REQUEST_ID
)
_DUMP_START = rb"---\[ (?:REQUEST|RESPONSE|CANONICAL STRING|STRING TO SIGN)[A-Z -]{0,20}+\]-{3,80}+"
_DUMP_END = re.compile(rb"-{53}(?:: timestamp=.*)?")
_KEY_START = re.compile(rb"-----BEGIN [A-Z0-9 ]{0,40}?PRIVATE KEY(?: BLOCK)?-----")
_KEY_END = re.compile(rb"-----END [A-Z0-9 ]{0,40}?PRIVATE KEY")
_KEY_LINE = re.compile(rb"[A-Za-z0-9+/=]{16}|(?:Proc-Type|DEK-Info|Version|Comment): |\A[\W]*+\Z")
_KEY_TEXT = re.compile(rb"""(?>[^"'\\\r\n-]++|\\++[^"\r\n]|-(?!----END))*+""")
_BASE64_LINE = re.compile(rb"(?:\A|\s)[A-Za-z0-9+/=]{60,76}+\s*+\Z")
_GUTTER = re.compile(rb"(?>\s|%b|\xe2\x94\x82|\| )*+" % COLOUR.encode())
_VALUE_KEY = re.compile(VALUE_KEY)
_SECRET_KEY = re.compile(
    rb"(?i)(?:body|password|secret|token|key|credentials?|config_raw)(?:_\w{1,12})?\"? *+\Z"
)


class BlockRedactor:
    """Holds the block that is open between one batch of lines and the next."""

    def __init__(self) -> None:
        self._reader: Reader | None = None

    def spans(self, text: bytes) -> Iterator[Span]:
        position = 0
        if self._reader:
            position = yield from self._read(text, 0)
        for start, _, match, open_block in merge(*(_openings(text, index) for index in range(len(_OPENERS)))):
            if start < position:
                continue
            position, self._reader, spans = open_block(text, match)
            yield from spans
            if self._reader:
                next(self._reader)
                position = yield from self._read(text, line_end(text, position) + 1)

    def _read(self, text: bytes, position: int) -> Generator[Span, None, int]:
        """Returns where the last line that was read starts, since it may open the next block."""
        while self._reader and position < len(text):
            end = line_end(text, position)
            line = text[position:end].rstrip(b"\r")
            try:
                spans = self._reader.send(line)
            except StopIteration as stop:
                self._reader, spans, end = None, stop.value, position - 1
            for start, span_end, name in spans:
                if not is_hidden(line, start, span_end):
                    yield position + start, position + span_end, name
            position = end + 1
        return position


def leftover_lines(lines: list[bytes], *, is_log: bool) -> set[int]:
    """Which lines may belong to a block that started before the first of them."""
    leftovers = set()
    record = _OpenRecord()
    for index, line in enumerate(lines):
        is_part = record.holds(line) if is_log else _looks_left_over(line) or None
        if is_part is None:
            break
        if is_part:
            leftovers.add(index)
    for index, line in enumerate(lines):
        if _KEY_START.search(line) or b"---[ " in line:
            break
        if _KEY_END.search(line) or _DUMP_END.fullmatch(line, *_message(line)):
            return leftovers | {n for n in range(index + 1) if not _is_foreign(lines[n])}
    return leftovers


def _looks_left_over(line: bytes) -> bool:
    return line.startswith(b"  | ") or _BASE64_LINE.search(line[-100:]) is not None


def _message(line: bytes) -> tuple[int, int]:
    """The part of a line that the provider wrote."""
    if not (prefix := _RELAYED.match(line)):
        return 0, len(line)
    if line.startswith(b"{") and (text := _JSON_TEXT.match(line, prefix.end())):
        return text.span()
    return prefix.end(), len(line)


def _is_foreign(line: bytes) -> bool:
    """Whether this is a record of its own, which other threads may put in the middle of a block."""
    if prefix := _RELAYED.match(line):
        fields = _JSON_FIELDS if line.startswith(b"{") else _TEXT_FIELDS
        return bool(_TAGGED.match(line, prefix.end()) or fields.search(line))
    return RECORD.match(line) is not None


def _is_death(line: bytes) -> bool:
    return _DEATH.match(line, _message(line)[0]) is not None


class _OpenRecord:
    """Follows one log record. When it is relayed line by line, core's own records may come between."""

    def __init__(self) -> None:
        self._interrupted = False
        self._unprefixed = False

    def holds(self, line: bytes) -> bool | None:
        """None once the record is over."""
        relayed = _RELAYED.match(line) is not None
        if _is_foreign(line):
            self._interrupted = True
            return None if relayed or self._unprefixed else False
        if _is_death(line) or (self._interrupted and not relayed):
            return None
        self._unprefixed = not relayed
        return True


def _http_line(line: bytes) -> list[Span]:
    start, end = _message(line)
    return [] if _KEPT_IN_A_DUMP.fullmatch(line, start, end) else [(start, end, "http")]


def _read_dump() -> Reader:
    line = yield []
    while not _DUMP_END.fullmatch(line, *_message(line)) and not _is_death(line):
        line = yield [] if _is_foreign(line) else _http_line(line)
    return []


def _read_record(*, starts_with_http: bool) -> Reader:
    line = yield []
    if starts_with_http and b"HTTP/" not in line:
        return []
    record = _OpenRecord()
    while (is_part := record.holds(line)) is not None:
        line = yield _http_line(line) if is_part else []
    return []


def _read_field(name: str) -> Reader:
    line = yield []
    while line.startswith(b"  |"):
        line = yield [(4, len(line), name)]
    return list(header_fields(line, 0, len(line))) if name == "http-body" and line.startswith(b"  ") else []


def _read_heredoc(word: bytes) -> Reader:
    line = yield []
    while not line.startswith(word, _indent(line)) and not _is_death(line):
        line = yield [] if _is_foreign(line) else [(_indent(line), len(line), "secret")]
    return []


def _read_named_value() -> Reader:
    """A plan sorts its arguments, so a few may stand between the name and the value."""
    for _ in range(4):
        line = yield []
        if key := _VALUE_KEY.match(line, _message(line)[0]):
            start, end = value_after(line, key.end())
            # What follows is the rest of a YAML value, or the other side of a change.
            end = len(line) if line[end:].strip(b'",') else end
            return [] if line.startswith(b"(", start) else [(start, end, "secret")]
        if _is_death(line) or _is_foreign(line) or re.search(rb"[{}]|- name", line):
            break
    return []


def _read_wrapped_argument(*, is_user: bool) -> Reader:
    line = yield []
    start, end = value_after(line, _indent(line))
    is_secret = not (_is_death(line) or _is_foreign(line)) and (not is_user or b":" in line[start:end])
    return [(start, end, "argument")] if is_secret else []


def _read_private_key() -> Reader:
    line = yield []
    odd_lines = 0
    while not (last := _KEY_END.search(line)):
        if _is_foreign(line) and not _BASE64_LINE.search(line[-100:]):
            line = yield []
            continue
        start, end = _message(line)
        # A key's last line may be short. Two odd lines in a row mean that the key was cut off.
        odd_lines = 0 if _KEY_LINE.search(line[start:end]) else odd_lines + 1
        if _is_death(line) or odd_lines > 1:
            return []
        line = yield [(max(start, _indent(line)), end, "private-key")]
    return [(max(_message(line)[0], _indent(line)), last.start(), "private-key")]


def _indent(line: bytes) -> int:
    return gutter.end() if (gutter := _GUTTER.match(line)) else 0


Opened = tuple[int, Reader | None, list[Span]]
"""Where to go on from, what reads the lines that follow, and the spans on the opening line."""
Opener = Callable[[bytes, re.Match[bytes]], Opened]


def _open_private_key(text: bytes, match: re.Match[bytes]) -> Opened:
    end = inline.end() if (inline := _KEY_TEXT.match(text, match.end())) else match.end()
    spans = [] if is_hidden(text, match.end(), end) else [(match.end(), end, "private-key")]
    is_whole = text.startswith(b"-----END", end) or end - match.end() > 16
    return end, None if is_whole else _read_private_key(), spans


def _open_dump(text: bytes, match: re.Match[bytes]) -> Opened:
    return match.end(), _read_dump(), []


def _open_announced_message(text: bytes, match: re.Match[bytes]) -> Opened:
    return match.end(), _read_record(starts_with_http=True), []


def _open_aws_body(text: bytes, match: re.Match[bytes]) -> Opened:
    end = line_end(text, match.end())
    return end, _read_record(starts_with_http=False), [(match.end(), end, "http-body")]


def _open_named_value(text: bytes, match: re.Match[bytes]) -> Opened:
    return match.end(), _read_named_value(), []


def _open_wrapped_argument(text: bytes, match: re.Match[bytes]) -> Opened:
    return match.end(), _read_wrapped_argument(is_user=bool(match["user"])), []


def _open_long_value(text: bytes, match: re.Match[bytes]) -> Opened:
    if not (key := _SECRET_KEY.search(text, max(0, match.start() - 100), match.start())):
        return match.end(), None, []
    if match["word"]:
        return match.end(), _read_heredoc(match["word"]), []
    return match.end(), _read_field("http-body" if key[0].startswith(b"body") else "secret"), []


_OPENERS: tuple[tuple[re.Pattern[bytes], Opener], ...] = (
    (_KEY_START, _open_private_key),
    (re.compile(_DUMP_START + rb'(?=\r?$|",)', re.MULTILINE), _open_dump),
    (re.compile(rb"Re(?:quest|sponse)(?: for \S{1,2048}+|:)? ?(?=\r?$)", re.M), _open_announced_message),
    (re.compile(rb'\[aws-sdk-go\] (?=<|\{")'), _open_aws_body),
    (re.compile(rb"=(?: <<-?(?P<word>\w{1,32}+))?(?=\r?$)", re.MULTILINE), _open_long_value),
    (NAMED_LINE, _open_named_value),
    (FLAG_ENDS_LINE, _open_wrapped_argument),
)


def _openings(text: bytes, index: int) -> Iterator[tuple[int, int, re.Match[bytes], Opener]]:
    pattern, opener = _OPENERS[index]
    return ((match.start(), index, match, opener) for match in pattern.finditer(text))
