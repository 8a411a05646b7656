"""Follows a run's logs, keeps their heads and tails, and says why any are missing."""

import contextlib
import os
import time
from collections.abc import Collection, Iterable

from msgspec.structs import replace

from tfcoroner.host import descriptors
from tfcoroner.host.procfs import ProcessOwner
from tfcoroner.model.run_record import BOTH, STDERR, STDOUT, TF_LOG, CapturedLog
from tfcoroner.model.verdict import Missing
from tfcoroner.redaction.excerpt import MARGIN_BYTES
from tfcoroner.settings import Settings
from tfcoroner.tracking.buffers import FileLog, StreamLog
from tfcoroner.tracking.output import RunOutput

NAMES: dict[tuple[int, ...], str] = {(1,): STDOUT, (2,): STDERR, (1, 2): BOTH}
PRINTING_NO_STATE = frozenset({"init", "validate", "plan", "apply", "destroy", "refresh", "import", "test"})
TF_LOG_AT_DEATH = "tf-at-death.log"
LATE_SECONDS = 0.03
"""An exit read later than this may have been followed by the output of `state pull` or its like."""

_PART_BYTES = 128 << 10
_WHAT = {STDOUT: "stdout", STDERR: "stderr", BOTH: "output", TF_LOG: "tf_log"}


class RunLogs:
    def __init__(self, settings: Settings) -> None:
        self.tail = settings.log_tail_bytes + MARGIN_BYTES
        self.streams: dict[int, StreamLog] = {}
        self.output = RunOutput()
        self._relayed: dict[str, StreamLog] = {}
        self._joined_late: list[str] = []
        self._head = settings.log_head_bytes + MARGIN_BYTES
        self._files: list[FileLog] = []
        self._followed_at: float | None = None
        self._sealed: list[CapturedLog] = []
        self._at_death: CapturedLog | None = None
        self._missing: dict[str, str] = {}
        self._targets: dict[int, descriptors.FileId | None] = {}
        self._user: ProcessOwner | None = None
        self._wanted_log: str | None = None
        self._state_file: descriptors.FileId | None = None
        self.refused = False
        self.written: dict[descriptors.FileId, str] = {}
        """Every file that the run writes its logs to, and that log's name."""
        self._shared: set[str] = set()

    def refuse(self, why: str) -> None:
        self.refused, self._wanted_log = True, None
        self._missing["logs"] = why

    def attach(self, pid: int, user: ProcessOwner, *, stdout: bool, tf_log: str | None, late: bool) -> None:
        self._user, self._wanted_log = user, tf_log
        self._targets = {fd: descriptors.file_id(pid, fd) for fd in (1, 2)}
        merged = self._targets[1] == self._targets[2]
        for fd, name in (1, STDOUT), (2, STDERR):
            if target := self._targets[fd]:
                self.written[target] = BOTH if merged else name
        if not stdout:
            self._state_file = self._targets[1]
            self._missing["stdout"] = (
                "This command may print state, so its standard output is never captured."
            )
        if stdout and merged:
            self._attach_output(pid, (1, 2), BOTH, late)
            return
        if stdout:
            self._attach_output(pid, (1,), STDOUT, late)
        self._attach_output(pid, (2,), STDERR, late)

    def copied_from(self, pid: int) -> list[int]:
        """The descriptors on which a wrapped core writes straight to the run's own output."""
        return [fd for fd in self.streams if descriptors.file_id(pid, fd) == self._targets.get(fd)]

    def begin(self, time: float) -> None:
        """Call it once the output's readers are in place."""
        self._followed_at = time
        for name in self._joined_late:
            self.output.gap(name, time)

    def take_copy(self, fd: int, data: bytes, time: float, lost_before: int, tail: int) -> None:
        """Takes a write that eBPF copied."""
        self._take(self.streams[fd], data, time, lost_before, min(tail, self.tail))

    def expect_relayed(self, inlets: Collection[descriptors.FileId], *, every: Iterable[str] = ()) -> None:
        """`run` will hand over all that reaches `inlets`. The outputs in `every` are this run's alone."""
        self._relayed = {name: StreamLog(name, self._head) for name in every}
        if self._relayed:
            self.release()
            self.output.follows_stdout = bool(self._relayed.keys() - {STDERR})
        self._joined_late = [log.name for log in self._files if log.name in self._joined_late]
        is_direct = self._relayed or self._targets.get(1) in inlets or self.reads_from_a_file(STDOUT)
        self.output.may_be_filtered = not is_direct

    def take_relayed(self, name: str, data: bytes, time: float, lost_before: int = 0) -> None:
        if name not in self._relayed:
            self._relayed[name] = StreamLog(name, self._head)
        self._take(self._relayed[name], data, time, lost_before, self.tail)

    def reads_from_a_file(self, name: str) -> bool:
        names = {log.name for log in self._files} | {log.name for log in self._sealed}
        return bool(names & {name, BOTH}) or {STDOUT, STDERR} <= names

    def follow_files(self, now: float, at_most: int = 0, *, to_the_end: bool = False) -> None:
        """Notes how long each file is, and shows the output's readers what was added to the output."""
        for log in self._files:
            try:
                if log.note_size() == log.added.position or log.name == TF_LOG:
                    continue
                lost, data = log.added.read(at_most, to_the_end=to_the_end)
            except OSError:
                lost, data = 1, b""
            if lost and log.name != TF_LOG:
                self.output.gap(log.name, now)
            # In parts, since short lines take many times their size once they are split.
            for start in range(0, len(data), _PART_BYTES):
                part = data[start : start + _PART_BYTES]
                self.output.feed(log.name, part, now, printed_after=self._followed_at)
        self._followed_at = now

    def note_copying_stopped(self, now: float) -> None:
        """eBPF is down, or was for a time, and nothing counts what was written meanwhile."""
        if not self._relayed and not self.output.has_gaps:
            for stream in dict.fromkeys(self.streams.values()):
                if stream.size:
                    self.output.gap(stream.name, now)

    def find_tf_log(self, pid: int, started_wall: float) -> None:
        if self._wanted_log is None or (fd := descriptors.find_log(pid, self._wanted_log)) is None:
            return
        self._wanted_log = None
        if (target := descriptors.file_id(pid, fd)) in self._targets.values():
            self._missing["tf_log"] = "TF_LOG_PATH is the same file as the output."
            return
        if target:
            self.written[target] = TF_LOG
        with contextlib.suppress(descriptors.NotAFileError, OSError):
            if log := self._open(pid, fd, TF_LOG, late=True):
                log.include_lines_since(started_wall)
            return
        self._missing["tf_log"] = "TF_LOG_PATH is not a regular file."

    def share_with(self, other: "RunLogs") -> bool:
        """Whether the other run writes to a file that this one reads. Its secrets are not known here."""
        common = {self.written[target] for target in self.written.keys() & other.written.keys()}
        common &= {log.name for log in self._files}
        self._shared |= common
        self.output.is_mixed |= bool(common - {TF_LOG})
        return bool(common)

    @property
    def depends_on_ebpf(self) -> bool:
        """Its standard output goes to a pipe or a terminal, and no relay hands it over."""
        return 1 in self.streams and not self._relayed

    @property
    def seeks_tf_log(self) -> bool:
        return self._wanted_log is not None

    def note_death(self) -> None:
        """A run can go on for long after a provider dies, and its log's tail then misses the death."""
        if self._at_death is None:
            self._at_death = next((log for log in self._read_files() if log.name == TF_LOG), None)

    def seal(self, ended: float, now: float) -> None:
        """Reads the files at once, before the next command adds to them, and lets go of them."""
        self._sealed = self._read_files(ended + time.time() - now if now - ended > LATE_SECONDS else None)
        self.follow_files(ended, to_the_end=True)
        self.release()

    def release(self) -> None:
        """A held file would stop its file system from being unmounted."""
        while self._files:
            self._files.pop().close()

    def capture(self, no_copy_reason: str | None) -> tuple[list[CapturedLog], list[Missing]]:
        """`no_copy_reason` says why writes to pipes and terminals were not copied, if so."""
        logs = [*self._sealed, *self._read_files()]
        missing = dict(self._missing)
        logs += [stream.capture() for stream in self._relayed.values()]
        if self._relayed:
            for what in ("output", "stdout", "stderr"):
                if missing.get(what) != descriptors.DISCARDED:
                    missing.pop(what, None)
        for stream in () if self._relayed else dict.fromkeys(self.streams.values()):
            if no_copy_reason and not stream.size:
                missing["output"] = (
                    f"It went to a pipe or a terminal, and the eBPF source is {no_copy_reason}."
                )
            else:
                logs.append(stream.capture())
        if self._at_death and not any(_holds_end_of(log, self._at_death) for log in logs):
            logs.append(
                replace(self._at_death, name=TF_LOG_AT_DEATH, pieces=[b"", self._at_death.pieces[-1]])
            )
        if self._wanted_log is not None:
            missing["tf_log"] = "Core was never seen to hold a regular file of the name in TF_LOG_PATH."
        logs = [replace(log, may_keep_text=False) if self._has_unknown_secrets(log) else log for log in logs]
        for log in logs:
            if log.lost_bytes:
                missing[f"part of {log.name}"] = (
                    f"{log.lost_bytes} bytes came faster than they could be copied."
                )
        return logs, [Missing(what=what, why=why) for what, why in missing.items()]

    def _has_unknown_secrets(self, log: CapturedLog) -> bool:
        return self.refused or (TF_LOG if log.name == TF_LOG_AT_DEATH else log.name) in self._shared

    def _attach_output(self, pid: int, fds: tuple[int, ...], name: str, late: bool) -> None:
        try:
            if log := self._open(pid, fds[0], name, late=late):
                self.output.follows_stdout |= name != STDERR
                late = log.joined_late
        except descriptors.NotAFileError:
            self.streams |= dict.fromkeys(fds, StreamLog(name, self._head, joined_late=late))
        if late:
            self._joined_late.append(name)

    def _take(self, stream: StreamLog, data: bytes, time: float, lost_before: int, tail: int) -> None:
        stream.feed(data, lost_before, tail)
        if lost_before:
            self.output.gap(stream.name, time)
        self.output.feed(stream.name, data, time)

    def _open(self, pid: int, fd: int, name: str, *, late: bool) -> FileLog | None:
        assert self._user is not None
        try:
            handle = descriptors.open_written_file(pid, fd, self._user, unless=self._state_file)
        except descriptors.UnreadableDescriptorError as error:
            self._missing[_WHAT[name]] = str(error)
            return None
        # Nothing was missed in a file that is still empty.
        late = late and os.fstat(handle).st_size > 0
        self._files.append(FileLog(name, handle, self._head, self.tail, joined_late=late))
        return self._files[-1]

    def _read_files(self, not_after: float | None = None) -> list[CapturedLog]:
        logs = []
        for log in self._files:
            try:
                logs.append(log.capture(not_after=not_after))
            except OSError as error:
                self._missing[_WHAT[log.name]] = f"It could not be read: {error.strerror}."
        return logs


def _holds_end_of(log: CapturedLog, earlier: CapturedLog) -> bool:
    ending = earlier.pieces[-1][-4096:]
    return log.name == earlier.name and any(ending in piece for piece in log.pieces)
