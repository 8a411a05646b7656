"""Keeps two things from a provider's standard error: the calls in flight, and a Go trace."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated

import msgspec

from tfcoroner.logs.go.trace_start import MAY_START
from tfcoroner.model.json_errors import BAD_JSON
from tfcoroner.model.verdict import Call

MAX_LINE_BYTES = 8 << 10
MAX_MESSAGE_BYTES = 16 << 10
MAX_TRACE_BYTES = 64 << 10
MAX_CALLS = 256

# {"@caller":"...","@level":"trace","@message":"Received request",...,"tf_rpc":"ApplyResourceChange"}
LOG_START = b'{"@'
NAME = re.compile(r"[\w.-]{1,128}", re.ASCII)

# panic: invalid argument to Intn
#
# goroutine 38 [running]:
# math/rand.(*Rand).Intn(0x0?, 0x0?)
# \tmath/rand/rand.go:180 +0x4c
TRACE_START = re.compile(MAY_START.encode())
STACK_START = re.compile(rb"goroutine \d+ [^\[]*\[|runtime stack:$")
STACK_LINE = re.compile(
    rb"$|\t\S.*:\d+(?: |$)|created by \S|\.\.\.\w|[\w./%-]+[(\[]\S*(?:, \S+)*$|fatal error: "
)
PLAIN_LOG = re.compile(rb"\d{4}[/-]\d\d[/-]\d\d[ T]|\[(?:TRACE|DEBUG|INFO|WARN|ERROR)\]")


_Short = Annotated[str, msgspec.Meta(max_length=128)]


class _LogLine(msgspec.Struct, gc=False):
    message: _Short = msgspec.field(name="@message")
    tf_req_id: _Short
    tf_rpc: _Short
    tf_resource_type: _Short | None = None
    tf_data_source_type: _Short | None = None
    tf_ephemeral_resource_type: _Short | None = None
    tf_list_resource_type: _Short | None = None
    tf_action_type: _Short | None = None

    def call(self) -> Call | None:
        kind = (
            self.tf_resource_type
            or self.tf_data_source_type
            or self.tf_ephemeral_resource_type
            or self.tf_list_resource_type
            or self.tf_action_type
        )
        is_sound = all(NAME.fullmatch(name) for name in (self.tf_req_id, self.tf_rpc, kind or "-"))
        return Call(rpc=self.tf_rpc, type=kind or None) if is_sound else None


_decoder = msgspec.json.Decoder(_LogLine)


class ProviderStderr:
    def __init__(self) -> None:
        self._calls: dict[str, _LogLine] = {}
        self._answered: set[str] = set()
        self._unwound: _LogLine | None = None
        self._line = b""
        self._overlong = False
        self._message = bytearray()
        self._stacks = bytearray()
        self._trace_is_over = False

    def feed(self, data: bytes, lost_before: int = 0) -> None:
        if lost_before:
            # Any call may have been answered in the gap, and frames after it may be another goroutine's.
            self._calls.clear()
            self._answered.clear()
            if not self._stacks:
                self._unwound = None
            self._line, self._overlong = b"", False
            self._end_trace()
        if not (self._line or self._overlong) and (logs := _only_log_lines(data)):
            self._note_calls(logs)
            return
        *lines, rest = data.split(b"\n")
        for line in lines:
            self._extend_line(line)
            self._end_line()
        self._extend_line(rest)

    def calls(self) -> list[Call]:
        """The call that panicked, if one did, and then the rest, oldest first."""
        # "Served request" is logged by a deferred function, so a call that panics logs it too.
        calls = list(filter(None, map(_LogLine.call, self._calls.values())))
        unwound = self._unwound and self._unwound.call()
        if unwound and f"server).{unwound.rpc}(".encode() in self._stacks and self._panicked():
            return [unwound, *calls]
        return calls

    def trace(self) -> str:
        """Empty unless a message was followed by a stack, or was the runtime's own fatal error."""
        if not self._stacks and b"\nfatal error: " not in b"\n" + self._message:
            return ""
        return (self._message + self._stacks).decode(errors="replace")

    def _extend_line(self, data: bytes) -> None:
        room = MAX_LINE_BYTES - len(self._line)
        self._overlong |= len(data) > room
        self._line += data[:room]

    def _end_line(self) -> None:
        text, is_log, log = self._line.partition(LOG_START)
        overlong, self._line, self._overlong = self._overlong, b"", False
        if is_log:
            # The runtime prints a line in pieces, and another goroutine's log line can land between them.
            self._line = text
            if b"ved request" in log or b"ved downstream" in log:
                with suppress(*BAD_JSON):
                    self._note_calls([_decoder.decode(is_log + log)])
        elif overlong:
            # Its last word is cut, and half of a secret would pass the redactor.
            self._note_text(text.rpartition(b" ")[0] + b" [...]")
        else:
            self._note_text(text)

    def _note_calls(self, logs: Iterable[_LogLine]) -> None:
        calls, answered = self._calls, self._answered
        for log in logs:
            if log.message == "Served request":
                call = calls.pop(log.tf_req_id, None)
                if log.tf_req_id in answered:
                    answered.remove(log.tf_req_id)
                elif not self._panicked():
                    self._unwound = call
            elif log.message == "Received downstream response" and log.tf_req_id in calls:
                answered.add(log.tf_req_id)
            elif log.message == "Received request" and len(calls) < MAX_CALLS:
                calls[log.tf_req_id] = log

    def _note_text(self, line: bytes) -> None:
        # A provider can print a panic that it survives, so the last one is the death.
        if line.startswith(b"panic: ") or (TRACE_START.match(line) and self._awaits_a_trace(line)):
            self._message, self._stacks, self._trace_is_over = bytearray(line + b"\n"), bytearray(), False
        elif not self._message or self._trace_is_over:
            return
        elif STACK_START.match(line) or (self._stacks and STACK_LINE.match(line)):
            if len(self._message) + len(self._stacks) + len(line) < MAX_TRACE_BYTES:
                self._stacks += line + b"\n"
            else:
                self._end_trace()
        elif (
            not self._stacks
            and not PLAIN_LOG.match(line)
            and len(self._message) + len(line) < MAX_MESSAGE_BYTES
        ):
            self._message += line + b"\n"

    def _panicked(self) -> bool:
        return self._message.startswith(b"panic: ")

    def _awaits_a_trace(self, line: bytes) -> bool:
        survived_a_panic = bool(self._stacks) and self._panicked()
        return not self._message or (survived_a_panic and not line.startswith(b"runtime: g "))

    def _end_trace(self) -> None:
        if self.trace():
            self._trace_is_over = True
        else:
            self._message.clear()


def _only_log_lines(data: bytes) -> list[_LogLine] | None:
    """Decodes in one call what a busy provider nearly always gives. It returns None for anything else."""
    if not (data.startswith(LOG_START) and data.endswith(b"\n")):
        return None
    try:
        logs = _decoder.decode_lines(data)
    except BAD_JSON:
        return None
    return logs if len(logs) == data.count(b"\n") else None
