"""Turns the records of watch.bpf.c into events."""

import math
import os
import select
import struct
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from tfcoroner.host import procfs
from tfcoroner.model.events import Event, Lost, Output, Signal
from tfcoroner.sources.base import SourceDownError

OBJECT = Path(__file__).with_name("watch.bpf.o")
OUTPUT_RING_BYTES = 512 << 10
SIGNAL_RING_BYTES = 32 << 10
JOINED_NANOSECONDS = 250_000_000
"""Joined writes have the time of the first, so those to standard output are at most this far apart."""
PROBE_FD = 0x7FFFFFFF
COPY_STDOUT, COPY_STDERR, PROBED = 1, 2, 4

PROCESS_PROGRAMS = ("on_exec", "on_exit", "on_fork", "on_signal")
# Tried in turn. The first needs fexit, which arm64 lacks before Linux 6.4. The second runs after every
# system call, and needs no more of the kernel than the others do.
WRITE_PROGRAMS = ("on_write", "on_any_call")

OUTPUT = struct.Struct("=QQII")
SIGNAL = struct.Struct("=QIiiII16s4x")
TOTALS = struct.Struct("=Q")
FLAGS = struct.Struct("=I")


class EbpfSource:
    """Gives Output, Signal and Lost.

    To spare wake-ups, output may wait in the ring until 64 KiB of it has come or a watched process ends.
    One `read` returns all that was written before it. Loss at a process's very end is an Output
    with no data. Of a provider's JSON log, only the lines that open and close a call are copied.
    """

    def __init__(self) -> None:
        self._dropped = 0
        self._refused = 0
        for write_program in WRITE_PROGRAMS[:-1]:
            with suppress(SourceDownError):
                self._open(write_program)
                return
        self._open(WRITE_PROGRAMS[-1])

    def _open(self, write_program: str) -> None:
        from tfcoroner.sources.ebpf.libbpf import LoadedObject

        with ExitStack() as resources:
            programs = (*PROCESS_PROGRAMS, write_program)
            loaded = LoadedObject(OBJECT, programs, resources)
            self._watched = loaded.table("watched", FLAGS.size)
            self._processes = loaded.table("processes", 0)
            self._totals = loaded.table("totals", TOTALS.size)
            self._outputs = loaded.ring("outputs")
            self._signals = loaded.ring("signals")
            self._poller = resources.enter_context(select.epoll())
            self._poller.register(self._outputs.fd, select.EPOLLIN)
            self._poller.register(self._signals.fd, select.EPOLLIN)
            for program in programs:
                loaded.attach(program)
            self._check_own_write_is_seen()
            self._resources = resources.pop_all()

    def _check_own_write_is_seen(self) -> None:
        pid = os.getpid()
        self._watched.put(pid, FLAGS.pack(0))
        with suppress(OSError):
            os.write(PROBE_FD, b"")
        seen = self._watched.get(pid) == FLAGS.pack(PROBED)
        self._watched.remove(pid)
        if not seen:
            raise SourceDownError(
                "The eBPF programs loaded, but do not see this process write under its own pid.",
                "Run in the host's pid namespace (--pid=host, or hostPID).",
            )

    def fileno(self) -> int:
        return self._poller.fileno()

    def watch(self, pid: int, *, stdout: bool, stderr: bool) -> None:
        """Adopts a process, or changes what is copied from it, until it ends or calls exec."""
        if not self._watched.put(pid, FLAGS.pack(COPY_STDOUT * stdout | COPY_STDERR * stderr)):
            self._refused += 1
        elif _has_ended(pid):
            self.unwatch(pid)

    def unwatch(self, pid: int) -> None:
        self._watched.remove(pid)
        self._processes.remove(pid)

    def read(self) -> list[Event]:
        signals = [decode_signal(record) for record in self._signals.drain(SIGNAL_RING_BYTES)]
        outputs = decode_outputs(self._outputs.drain(OUTPUT_RING_BYTES))
        events: list[Event] = [*outputs, *signals]
        dropped = TOTALS.unpack(self._totals.get(0) or bytes(TOTALS.size))[0] + self._refused
        if lost := dropped - self._dropped + sum(output.lost_before > 0 for output in outputs):
            events.append(Lost(time.monotonic(), "ebpf", lost))
        self._dropped = dropped
        return events

    def close(self) -> None:
        self._resources.close()


def _has_ended(pid: int) -> bool:
    stat = procfs.stat(pid)
    return stat is None or stat.ended


def decode_signal(record: bytes) -> Signal:
    nanoseconds, pid, number, code, sender_pid, sender_uid, comm = SIGNAL.unpack(record)
    name = comm.partition(b"\0")[0].decode(errors="replace")
    return Signal(nanoseconds / 1e9, pid, number, code, sender_pid, name, sender_uid)


def decode_outputs(records: Iterable[bytes]) -> list[Output]:
    """Joins each process's unbroken writes to one descriptor: Go prints a trace a few bytes at a time."""
    stretches: list[tuple[int, int, int, int, bytearray]] = []
    latest: dict[int, tuple[int, float, bytearray]] = {}
    for record in records:
        nanoseconds, lost, pid, fd = OUTPUT.unpack_from(record)
        data = record[OUTPUT.size :]
        if not data and not lost:
            latest.pop(pid, None)
        elif not lost and (last := latest.get(pid)) and last[0] == fd and nanoseconds < last[1]:
            last[2].extend(data)
        else:
            latest[pid] = fd, nanoseconds + JOINED_NANOSECONDS if fd == 1 else math.inf, bytearray(data)
            stretches.append((nanoseconds, pid, fd, lost, latest[pid][2]))
    return [
        Output(nanoseconds / 1e9, pid, fd, bytes(data), lost)
        for nanoseconds, pid, fd, lost, data in stretches
    ]
