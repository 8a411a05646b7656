"""What is kept of a Go trace: the start of its message, its goroutines and its frames."""

import re

from tfcoroner.logs.go.traces import START, TraceReader
from tfcoroner.logs.outline.panic_messages import kept_of_message
from tfcoroner.logs.outline.phrases import NUMBER, PLUGIN, TOOL, Phrases
from tfcoroner.logs.syntax.colours import without_colour
from tfcoroner.logs.syntax.lines import whole_words
from tfcoroner.logs.syntax.markers import lines_left_out
from tfcoroner.logs.syntax.patterns import compiled
from tfcoroner.model.verdict import Evidence

_HEX = r"0x[0-9a-f]{1,16}"
_FUNCTION = r"(?:panic|[\w~%/-]+\.[\w~%/.·-]*(?:\(\*?\w+(?:\[\.\.\.\])?\)[\w.·-]*)?(?:\[\.\.\.\][\w.-]*)?)"
_CALL = rf"(?P<function>{_FUNCTION})\((?P<arguments>[0-9a-fx{{}}, .?_]*+\)?)"
_LOCATION = (
    rf"(?:[^\s=]+|(?:/|[A-Z]:)[^=]+(?= \+0x))\.(?:go|s):{NUMBER}(?: \+{_HEX})?(?: (?:fp|sp|pc)={_HEX}){{0,3}}"
)
# Any other word of an argument may be eight bytes of a value.
_NIL_OR_POINTER = r"0x(?:0|c0[0-9a-f]{8})"
# It is given a size and a type, and the size is what a process that ran out of memory asked for.
_ALLOCATOR = "runtime.mallocgc"
_FIXED = Phrases(
    rf"goroutine {NUMBER} (?:gp={_HEX} m=(?:nil|{NUMBER}) (?:mp={_HEX} )?)?\[[\w ,.()-]{{1,80}}\]:?",
    rf"created by {_FUNCTION}(?: in goroutine {NUMBER})?$",
    rf"\[signal (?:SIG[A-Z]+|{_HEX})(?::[a-z /-]{{1,40}})?(?: (?:code|addr|pc)={_HEX}){{3}}\]",
    rf"runtime stack:|\.\.\.(?:additional|{NUMBER}) frames elided\.\.\.",
    rf"Stack trace from the {PLUGIN} plugin:",
    rf"(?:Error: )?The {PLUGIN} plugin crashed!",
    r"!{3,40} ?(?:TERRAFORM|OPENTOFU) CRASH ?!{3,40}",
    rf"{TOOL} crashed! This is always(?: indicative of a bug within {TOOL}\.)?",
)
_THROW = "runtime.throw"


def trace_line(text: str) -> str | None:
    """Any line of a trace but its message."""
    text = text.strip()[:2000]
    if call := compiled(_CALL).fullmatch(text):
        if call["function"] == _ALLOCATOR:
            return text
        return f"{call['function']}({compiled(_HEX + r'[?]?').sub(_argument, call['arguments'])}"
    return f"\t{text}" if compiled(_LOCATION).fullmatch(text) else _FIXED.at_start(text)


def message_line(text: str, reader: TraceReader) -> str | None:
    """Ask once the trace has ended. Only a stack shows that the line is Go's, and not a value or a tool's."""
    text = whole_words(text.strip().partition("\n")[0])
    trace = None if reader.is_foreign else reader.finish()
    if trace is None or not (START.match(text) or text == trace.message):
        return None
    # The runtime throws only fixed sentences, which a program cannot choose.
    is_thrown = text == f"fatal error: {trace.message}" and any(
        one.function == _THROW for one in trace.frames
    )
    return kept_of_message(text, has_stack=reader.has_stack, is_thrown=is_thrown)


def outline_of_trace(text: str) -> str:
    """For what a provider wrote to its standard error from the first line of a trace on."""
    reader, lines, kept, left_out = TraceReader("provider"), [], [], 0
    for line in without_colour(text).splitlines():
        bare = whole_words(line).strip()
        is_message = START.match(bare) and not reader.has_stack
        lines.append((bare, is_message, reader.feed(bare, Evidence(source="output", text=bare))))
    for bare, is_message, is_part in lines:
        if safe := message_line(bare, reader) if is_message else is_part and trace_line(bare):
            kept += [lines_left_out(left_out), safe] if left_out else [safe]
            left_out = 0
        elif bare:
            left_out += 1
        elif not left_out:
            kept.append("")
    return "".join(f"{line}\n" for line in [*kept, *([lines_left_out(left_out)] if left_out else [])])


def _argument(word: re.Match[str]) -> str:
    return word[0] if compiled(_NIL_OR_POINTER).fullmatch(word[0].rstrip("?")) else "_"
