"""What is kept of a record of TF_LOG: its module, a fixed message, and a few fields of fixed forms."""

from collections.abc import Iterable
from typing import Any

from tfcoroner.logs.outline.command_line import outline_of_command
from tfcoroner.logs.outline.errors import heading_line
from tfcoroner.logs.outline.phrases import (
    ADDRESS,
    CALL,
    FAULT,
    NUMBER,
    PLUGIN,
    PLUGIN_PATH,
    QUOTED_ADDRESS,
    RPC,
    SOURCE,
    TOOL,
    UUID,
    VERSION,
    Phrases,
    keep_only,
)
from tfcoroner.logs.syntax.addresses import TYPE
from tfcoroner.logs.syntax.markers import words_left_out
from tfcoroner.logs.syntax.patterns import compiled
from tfcoroner.logs.syntax.records import text_at
from tfcoroner.logs.terraform.commands import logged_command
from tfcoroner.logs.terraform.endings import SIGNALS

# Core has no modules of its own but these first words, and any other first word may be a value.
_MODULE = (
    rf"(?:(?:provider|plugin)[.:] ?{PLUGIN}|(?:provider|plugin|provisioner)(?:\.stdio)?"
    r"|backend[/-][a-z0-9]{2,12}|dag/walk|statemgr\.Filesystem"
    r"|(?:providercache|getproviders|Meta)\.[A-Za-z.]{1,40}"
    r"|terraform\.(?:contextPlugins|NewContext)|GRPCProvi(?:der|sioner)(?:\.v6)?|LoadSchemas"
    r"|(?:[A-Z][a-z]{1,14}|CBD){1,5}Transformer)(?:: ++|:?$)"
)
_VERTEX = rf'vertex "(?:{QUOTED_ADDRESS}|root)(?: \((?:expand|close|destroy|orphan)\))?"'
_MESSAGES = Phrases(
    rf"{TOOL} version: {VERSION}|Go runtime version: go[\d.]{{1,12}}",
    r"starting (?:Plan|Apply|Refresh) operation|(?:plan|apply|refresh) calling (?:Plan|Apply|Refresh)",
    r"(?:plan|apply) operation completed|Starting graph walk: walk[A-Z][a-z]{2,10}",
    rf"Starting apply for {ADDRESS}",
    rf"{ADDRESS}: applying the planned (?:Create|Update|Delete|DeleteThenCreate|CreateThenDelete) change",
    rf"{_VERTEX}: (?:starting visit|visit complete(?:, with errors)?|expanding dynamic subgraph)",
    r"writing snapshot|(?:un)?locking(?= )",
    r"(?:terraform|tofu): (?:Stop called, initiating interrupt sequence|waiting for stop hook|stop complete)",
    r"running operation was forcefully canceled",
    r"configuring (?:client|server) automatic mTLS|waiting for stdio data|plugin failed to exit gracefully",
    rf"{RPC}$",
    rf"Call(?:ing|ed) provider defined (?:Resource|DataSource|Provider) {RPC}",
    r"Call(?:ing|ed) provider defined Resource (?:Create|Update|Delete)",
)
# After these come fields, and never free text.
_WITH_FIELDS = Phrases(
    r"(?:starting plugin|plugin started|waiting for RPC address|using plugin|plugin (?:process )?exited"
    r"|plugin address|plugin init error|plugin server|received EOF, stopping recv loop"
    r"|(?:Received|Served) request|Sending request downstream|Received downstream response"
    r"|Call(?:ing|ed) downstream|Response contains (?:error|warning) diagnostic"
    r"|Sending HTTP Request|Received HTTP Response|HTTP Request Sent|HTTP Response Received"
    rf"|{CALL})(?::|$)"
)
_FAILED_STEP = rf"{_VERTEX} error: |(?:(?:<?root>?|module\.[\w.-]+): )?eval: \*terraform\.Eval\w+, err: "
_FIELD = r'(?<!\S)(?P<name>[\w.@-]++)=(?P<value>"(?>[^"\\]++|\\.)*+"?|\[[^\]]*+\]?|\S*+)'
_WORD = r"[A-Za-z][A-Za-z0-9]{1,60}"
_REQUEST_ID = rf"{UUID}|[0-9A-Z]{{16}}|[0-9a-f]{{32}}"
_FORMS = {
    "pid": NUMBER,
    "version": r"\d",
    "tf_rpc": RPC,
    "tf_req_id": r"[\w-]{1,100}",
    "tf_req_duration_ms": NUMBER,
    "tf_resource_type": TYPE,
    "tf_data_source_type": TYPE,
    "tf_ephemeral_resource_type": TYPE,
    "tf_provider_addr": SOURCE,
    "diagnostic_error_count": NUMBER,
    # It shows that a request was served only as its panic unwound.
    "@caller": rf"(?:[\w./-]*/)?runtime/panic\.go:{NUMBER}",
    "tf_http_trans_id": UUID,
    "tf_http_req_method": "GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS",
    "tf_http_res_status_code": r"\d{3}",
    "http.method": "GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS",
    "http.status_code": r"\d{3}",
    "http.duration": NUMBER,
    "rpc.service": r"[A-Z][A-Za-z0-9 ]{1,60}",
    "rpc.method": _WORD,
    "aws.service": r"[A-Z][A-Za-z0-9 ]{1,60}",
    "aws.operation": _WORD,
    "http.response.header.x_amzn_requestid": _REQUEST_ID,
    "http.response.header.x_amz_request_id": _REQUEST_ID,
    "X-Ms-Request-Id": _REQUEST_ID,
    "X-Request-Id": _REQUEST_ID,
    "Audit-Id": _REQUEST_ID,
}
_PLUGIN_EXITED = ("plugin process exited", "plugin exited")
_ERROR_WORDS = Phrases(
    FAULT,
    rf"signal: (?:{'|'.join(SIGNALS)})(?: \(core dumped\))?|exit status {NUMBER}",
    # The socket is in TMPDIR, whose length or mode is the usual fault.
    rf"(?:listen unix|open|mkdir) /[^\"\n]{{0,4000}}?/plugin(?:-dir)?{NUMBER}:(?: bind:)?",
)


def split_module(text: str) -> tuple[str, str]:
    """The module with its colon, if it is a known one, and the message."""
    module = compiled(_MODULE).match(text)
    return (module[0], text[module.end() :]) if module else ("", text)


def has_fields(message: str) -> bool:
    return bool(_WITH_FIELDS.match(message))


def message_line(message: str, record: dict[str, Any] | None) -> str:
    """`record` has the fields, where the log is JSON."""
    if size := _WITH_FIELDS.match(message):
        # Only in this message is `id` a process, and not a resource.
        forms = _FORMS | {"id": NUMBER} if message.startswith(_PLUGIN_EXITED) else _FORMS
        if record is None:
            return message[:size] + fields_of_line(message[size:], forms)
        fields = ((name, text_at(record, name)) for name in record)
        return f"{message[:size].rstrip(':')}:{_fields(fields, forms)}"
    if message.startswith("CLI args: ") and (command := logged_command(message)):
        words = outline_of_command([command.words[0].rpartition("/")[2], *command.words[1:]])
        return "CLI args: []string{" + ", ".join(f'"{word}"' for word in words) + "}"
    if step := compiled(_FAILED_STEP).match(message):
        said = message[step.end() :]
        first = compiled(rf"(?:{ADDRESS}: )?").match(said)
        heading = first and heading_line(said[first.end() :])
        return step[0] + (f"{first[0]}{heading}" if first and heading else keep_only(said, []))
    return _MESSAGES.at_start(message) or keep_only(message, [])


def fields_of_line(text: str, forms: dict[str, str] = _FORMS) -> str:
    fields = compiled(_FIELD).finditer(text)
    return _fields(((field["name"], field["value"].strip('"')) for field in fields), forms)


def _fields(fields: Iterable[tuple[str, str]], forms: dict[str, str]) -> str:
    kept, left_out = [], 0
    for name, value in fields:
        if safe := _safe_value(name, value, forms.get(name)):
            kept.append(f' {name}="{safe}"' if " " in safe or name == "error" else f" {name}={safe}")
        elif name not in ("@level", "@message", "@module", "@timestamp", "timestamp"):
            left_out += max(1, len(value.split()))
    return "".join(kept) + (f" {words_left_out(left_out)}" if left_out else "")


def _safe_value(name: str, value: str, form: str | None) -> str | None:
    if name in ("error", "err"):
        return keep_only(value[:8192], _ERROR_WORDS.stretches(value[:8192]))
    if name in ("path", "plugin"):
        # A folder with a space in its name costs the path its start.
        value = value.rpartition(" ")[2]
        return value if compiled(PLUGIN_PATH).fullmatch(value) else None
    return value if form and compiled(form).fullmatch(value) else None
