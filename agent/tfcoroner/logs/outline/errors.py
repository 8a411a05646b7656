"""What is kept of an error: core's own heading and sentences, its address and its place."""

import re
import textwrap

from tfcoroner.logs.errors.core_list import VALUE, find_heading, is_fixed_sentence, sentences
from tfcoroner.logs.errors.diagnostic import Diagnostic
from tfcoroner.logs.outline.phrases import (
    ADDRESS,
    CALL,
    FAULT,
    NUMBER,
    PLUGIN_PATH,
    SOURCE,
    UUID,
    VERSION,
    Phrases,
    keep_only,
)
from tfcoroner.logs.syntax.addresses import TYPE
from tfcoroner.logs.syntax.markers import ReadAs, end_of_error
from tfcoroner.logs.syntax.patterns import compiled

WIDTH = 100
_PLACE = rf"[\w./\\ @+-]{{1,300}}\.(?:tf|tofu|tfvars|tftest|hcl|json|tf?tpl) line {NUMBER}"
_BLOCKS = ("resource", "data", "ephemeral", "provider", "module", "output", "variable", "locals", "check")
_LOCK_FIELD = (
    rf"ID: +(?:{UUID}|\d{{1,20}})|Operation: +OperationType[A-Z][a-z]+|Version: +{VERSION}"
    r"|Created: +\d{4}-\d\d-\d\d [\d:.]{8,18}(?: [+-]\d{4} UTC)?|Lock Info:"
)
_PROVIDER = rf'(?:"(?:{SOURCE}|[a-z0-9-]{{1,64}})"|{SOURCE}(?![\w/.-]*[\w/-]))'
_PHRASES = Phrases(
    FAULT,
    rf"The plugin encountered an error, and failed to respond to the {CALL} call\.",
    rf"The plugin returned an unexpected error from {CALL}:",
    rf"The {CALL} request was cancelled\.",
    CALL,
    r"Plugin did not respond|Request cancelled|Error while loading schemas for plugin components:",
    r"Failed to obtain provider schema:|failed to retrieve schema from|Could not load the schema for",
    r"[Ff]ailed to instantiate|to obtain schema:|Unrecognized remote plugin message:|This usually means",
    r"Failed to read any lines from plugin's stdout|plugin exited before we could connect",
    r"timeout while waiting for plugin to start|This binary is a plugin\.",
    r"version `GLIBC_[\d.]{1,10}' not found|error while loading shared libraries",
    r"[Ii]ncompatible (?:core )?API version with plugin\.",
    r"(?:Plugin|Client|Core) versions?: \[?[\d ]{0,9}\d\]?",
    rf"(?:[Pp]rovider|for(?= registry\.)|-(?= registry\.)) {_PROVIDER}",
    rf"(?:fork/exec |Path: ){PLUGIN_PATH}:?",
    r"Mode: [-rwxdlst]{10}|ELF architecture: EM_\w{1,12} \(current architecture: [a-z0-9]{1,8}\)",
    rf"(?:To work with|When applying changes to|When expanding the plan for) {ADDRESS}",
    rf"its original provider configuration at {ADDRESS}",
    r'(?:has been written to the file )?"?errored\.tfstate"?',
)


def error_lines(error: Diagnostic, lines_read: int) -> list[str]:
    """The whole error, rebuilt. Its last line says what it meant, so that the outline reads the same."""
    problem = error.problem
    if problem is None:
        return []
    is_cores = problem.speaker == "core"
    has_phrases = is_cores and not _quotes_values(problem.cause, problem.kind)
    heading = heading_line(error.summary) if is_cores or problem.speaker == "provisioner" else None
    # Up to 0.12, and behind a wrapper, core's words begin in the middle of the line.
    heading = heading or keep_only(error.summary, _PHRASES.stretches(error.summary) if has_phrases else [])
    context = _context(error)
    body = _body(error, has_phrases) if is_cores else []
    left_out = lines_read - 1 - len(context) - (len(error.body) if body else 0)
    lines = [
        f"Error: {heading}",
        *context,
        *body,
        end_of_error(ReadAs(problem.cause, problem.kind, problem.certain), max(0, left_out)),
    ]
    return ["╷", *(f"│ {line}" for line in lines), "╵"] if error.boxed else lines


def heading_line(text: str) -> str | None:
    """One of core's headings, without the values that core put into it."""
    heading = find_heading(text)
    if heading is None:
        return None
    if heading.is_fixed:
        return text
    stretches = _PHRASES.stretches(text) if not _quotes_values(heading.cause, heading.kind) else []
    position = 0
    for part in heading.template.split(VALUE):
        if found := re.compile(re.escape(part), re.IGNORECASE).search(text, position):
            stretches.append(found.span())
            position = found.end()
    return keep_only(text, stretches)


def _quotes_values(cause: str, kind: str | None) -> bool:
    """No phrase is sought in these, since a value may look like one."""
    return cause == "config_error" or kind == "provisioner"


def _context(error: Diagnostic) -> list[str]:
    lines = []
    if error.address and compiled(ADDRESS).fullmatch(error.address):
        lines.append(f"  with {error.address},")
    if error.place and compiled(_PLACE).fullmatch(error.place):
        labels = [f'"{name}"' for name in (error.block_type, error.block_name) if name]
        is_named = error.block in _BLOCKS and compiled(TYPE).fullmatch(error.block_type or "a")
        block = f", in {' '.join([error.block or '', *labels])}" if is_named else ""
        lines.append(f"  on {error.place}{block}:")
    return lines


def _body(error: Diagnostic, has_phrases: bool) -> list[str]:
    """Empty when not a word is kept."""
    texts = [line.text for line in error.body]
    fields = []
    if error.problem and error.problem.cause == "state_lock":
        fields = [f"  {text}" for text in texts if compiled(_LOCK_FIELD).fullmatch(text)]
        texts = [text for text in texts if f"  {text}" not in fields]
    parts = sentences(" ".join(texts))
    text = " ".join(parts)
    stretches = _PHRASES.stretches(text) if has_phrases else []
    position = 0
    for sentence in parts:
        if is_fixed_sentence(sentence):
            stretches.append((position, position + len(sentence)))
        position += len(sentence) + 1
    return _wrapped(keep_only(text, stretches)) + fields if stretches or fields else []


def _wrapped(text: str) -> list[str]:
    """No marker is broken."""
    tied = compiled(r"<\d+ words? left out>").sub(lambda marker: marker[0].replace(" ", "\0"), text)
    lines = textwrap.wrap(tied, WIDTH, break_long_words=False, break_on_hyphens=False)
    return [line.replace("\0", " ") for line in lines]
