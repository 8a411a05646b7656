"""Lines that wrap other lines: -json output, TF_LOG=json, the journal's JSON, and services' logs."""

import re
from typing import Any

import msgspec

from tfcoroner.logs.go.trace_start import STARTS
from tfcoroner.logs.syntax.patterns import compiled
from tfcoroner.logs.syntax.terragrunt import UNIT_AT_THE_END
from tfcoroner.model.json_errors import BAD_JSON

# What a line still says when it was cut off, or is not JSON but logfmt.
_TEXT_FIELD = re.compile(
    r'(?:"(?P<key>@?message|msg|log|MESSAGE|error|err|stderr)" ?: ?|\b(?:msg|error)=)"(?P<text>[^"\\]*'
    r'(?:\\.[^"\\]*)*)'
)
_LOGFMT = re.compile(r'(?:time|ts|level)=\S|"MESSAGE" ?:')
_WITH_NO_MESSAGE = r"(?>(?:time|level|binary)=\S{1,100}+ ?)++"
# A controller's line: `DEBUG  events  Warning {"reason": "CannotObserve", "message": "..."}`
_FIELDS_AT_THE_END = r'(?:(?:DEBUG|INFO|WARN|ERROR)\s++)?[a-z][\w.-]{1,200}(?:\t|  )[^{=]{0,300}(\{".*)'
# Terraform's lines inside a string of some other program, such as Ansible or an operator.
_QUOTED_OUTPUT = (
    rf"(?:\\n|\\u001b\[[\d;]{{1,9}}m)(?:│ |\\u2502 )?(?:Error: |{STARTS}|Stack trace from the )"
    r'|(?<=": ")Error: (?=[^\\]{1,1000}\\n\\n +(?:on|with) )'
)
_END_OF_STRING = r'(?<!\\)",?$'
_NOT_A_WRAPPER = r'^(?:[-+~] |Error|\* |\d+: |"(?:detail|code|value)"|"[^"]*$)| = |-exec\)'
_WRAPPING = (
    r"Output: |.{0,600}\b(?:(?P<operation>(?:: |^)(?:apply|plan|refresh|destroy|import) failed)"
    r"|(?P<workspace>cannot \w+ Terraform configuration)|cannot init workspace): "
)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)")
_TEXT_KEYS = (
    "msg",
    "message",
    "@message",
    "log",
    "textPayload",
    "error",
    "err",
    "output",
    "stdout",
    "stderr",
)
_LOG_FIELDS = (
    "path",
    "plugin",
    "pid",
    "id",
    "tf_req_id",
    "tf_rpc",
    "tf_resource_type",
    "tf_data_source_type",
    "@caller",
)


def decode(text: str) -> dict[str, Any] | None:
    """The line's fields, or None if it is not a record."""
    if text.startswith(('{"', '{ "')):
        try:
            record = msgspec.json.decode(text.removesuffix(","))
        except BAD_JSON:
            pass
        else:
            return record if isinstance(record, dict) else None
    elif text.endswith('"}') and (fields := compiled(_FIELDS_AT_THE_END).match(text)):
        return decode(fields[1])
    elif not _LOGFMT.match(text):
        return _quoted_output(text) if "\\" in text else None
    texts = [_ESCAPE.sub(_unescape, field["text"]) for field in _TEXT_FIELD.finditer(text)]
    unit = compiled(UNIT_AT_THE_END).search(text) if "prefix=[" in text else None
    # Such a logger leaves out the field of a blank line.
    is_blank = not texts and compiled(_WITH_NO_MESSAGE).fullmatch(text)
    return {"msg": "\n".join(texts), "prefix": unit and unit["unit"]} if texts or is_blank else None


def _quoted_output(text: str) -> dict[str, Any] | None:
    found = compiled(_QUOTED_OUTPUT).search(text)
    # A value in a plan, or what a provisioner or an error quotes, is not this run's output.
    if found is None or compiled(_NOT_A_WRAPPER).search(text, 0, min(found.start(), 1000)):
        return None
    # The first error may begin where the string does.
    before = text[: found.start()].replace('"Error: ', "\\nError: ")
    output = compiled(_END_OF_STRING).sub("", text[found.start() :])
    return {"msg": _ESCAPE.sub(_unescape, f"{before}\n{output}")}


def joined_boxes(text: str) -> str | None:
    """Boxed errors whose lines a wrapper has joined into one. Their sides show where each began."""
    start = text.find("│ Error: ")
    if start < 0 or text.count("│") < 3 or compiled(_NOT_A_WRAPPER).search(text, 0, min(start, 1000)):
        return None
    return "╷\n" + compiled(" (?=[│╷╵])").sub("\n", text[start:])


def flattened_output(text: str) -> str | None:
    """Core's words behind a controller's own, which drop `Error:` and put the detail on the heading's line.

    observe failed: cannot run refresh: refresh failed: Unsupported argument: An argument named "a" is not...
    """
    wrapping = compiled(_WRAPPING).match(text) if ": " in text else None
    if wrapping is None or compiled(_NOT_A_WRAPPER).search(text, 0, wrapping.end()):
        return None
    said = text[wrapping.end() :]
    if compiled(f"{STARTS}|Error: ").match(said):
        return said
    if wrapping["workspace"]:
        said = said[:1].upper() + said[1:]
    is_an_error = wrapping["operation"] or wrapping["workspace"]
    return (
        f"Error: {said}" if is_an_error and not said.lower().startswith(("exit status", "signal: ")) else None
    )


def text_at(record: object, *path: str) -> str:
    """The string or number at that path; empty if there is none."""
    for key in path:
        record = record.get(key) if isinstance(record, dict) else None
    return str(record) if isinstance(record, str | int) else ""


def wrapped_text(record: dict[str, Any]) -> str:
    return "\n".join(text for key in _TEXT_KEYS if (text := text_at(record, key)))


def terragrunt_unit(record: dict[str, Any]) -> str:
    return (text_at(record, "working-dir") or text_at(record, "prefix"))[:200] if "msg" in record else ""


def command_of_logger(record: dict[str, Any]) -> str | None:
    """A controller that runs core logs that part of its work under core's name, as in `runner.terraform`."""
    name = text_at(record, "logger").rpartition(".")[2]
    return name if name in ("terraform", "tofu") and "error" in record else None


def journal_entry(record: dict[str, Any]) -> tuple[str | None, str]:
    """Who logged it, and what."""
    message = record.get("MESSAGE")
    if isinstance(message, list) and all(isinstance(byte, int) and 0 <= byte < 256 for byte in message):
        message = bytes(message).decode(errors="replace")
    program = text_at(record, "SYSLOG_IDENTIFIER") or text_at(record, "_COMM")
    # Anyone may call themselves "kernel", but journald sets the transport, and the kernel the facility.
    transport = text_at(record, "_TRANSPORT")
    if transport == "kernel":
        program = "kernel" if text_at(record, "SYSLOG_FACILITY") in ("", "0") else "user"
    elif program == "kernel" and transport:
        program = "user"
    return program or None, message if isinstance(message, str) else ""


def tf_log_text(record: dict[str, Any]) -> str:
    """A record of TF_LOG=json as the plain format has it."""
    module, text = text_at(record, "@module"), text_at(record, "@message")
    fields = [f"{key}={value}" for key in _LOG_FIELDS if (value := text_at(record, key))]
    if error := text_at(record, "error"):
        fields.append(f'error="{error}"')
    if fields:
        text = f"{text}: {' '.join(fields)}"
    return f"{module}: {text}" if module else text


def _unescape(match: re.Match[str]) -> str:
    code = match[1]
    if len(code) == 5:
        return chr(number) if not 0xD800 <= (number := int(code[1:], 16)) <= 0xDFFF else ""
    return {"n": "\n", "t": "\t", "r": ""}.get(code, code)
