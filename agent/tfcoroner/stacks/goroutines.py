"""Finds a Go program's goroutines in its memory, and reads the stack of each."""

import time
from collections.abc import Callable
from itertools import compress

from tfcoroner.model.stacks import Goroutine, GoroutineState, Reading
from tfcoroner.model.verdict import Frame
from tfcoroner.stacks.executable import Executable
from tfcoroner.stacks.functions import Functions, Place, Places
from tfcoroner.stacks.layout import MAX_DATA_BYTES, find_module, goroutine_layout, unknown_layout
from tfcoroner.stacks.reading import WORD, DamagedMemoryError, NoStacksError, Read, words
from tfcoroner.stacks.unwinding import MAX_CALLS, StackBytes, is_whole, unwind_parked, unwind_running

MAX_GOROUTINES = 100_000
MAX_STACK_BYTES = 256 << 10
MAX_FRAMES = 600
MAX_DISTINCT_FRAMES = 20_000
CPU_SECONDS = 1.0
WALL_SECONDS = 5.0
TRIES = 3

_CHUNK_BYTES = 256 << 10
# The first words of runtime.g are the same in every release.
_LOW, _HIGH, _SP, _PC, _ITSELF = 0, 1, 7, 8, 9
_RUNNING = 2
_STATES: dict[int, GoroutineState] = {
    1: "running",  # It is ready to, and waits only for a processor.
    _RUNNING: "running",
    3: "syscall",
    4: "waiting",
    8: "running",  # Its stack is being moved.
    9: "running",  # The collector has interrupted it.
    10: "waiting",  # The runtime knows that it will never wake.
}
_STATUS_BITS = 0xFFF


class _LimitError(NoStacksError):
    def __init__(self) -> None:
        super().__init__("reading it took too long")


class GoProgram:
    """What stays true of one process between looks. It holds nothing open."""

    def __init__(self, file: Read, memory: Read, entry: int) -> None:
        """`entry` is where the executable's entry point lies in memory."""
        self._executable = Executable(file)
        self._bias = entry - self._executable.entry
        self._module = find_module(self._executable, memory, self._bias)
        self._layout = goroutine_layout(self._executable.go)
        self._g_words = self._layout.atomicstatus + 2
        self._places = Places()
        self._allgs: int | None = None

    def read(self, file: Read, memory: Read, cpu_seconds: float = CPU_SECONDS) -> Reading:
        check_time = _time_limit(cpu_seconds)
        functions = Functions(self._executable, self._module, file, self._bias, self._places)
        start, count = self._find_goroutines(memory, check_time)
        reading = Reading(goroutines=[], is_partial=count > MAX_GOROUTINES)
        shared: dict[tuple[int, ...], tuple[Frame, ...]] = {}
        frames, parked = 0, []

        def add(address: int) -> None:
            nonlocal frames
            if not (found := self._read_one(address, functions, memory, check_time)):
                return
            goroutine, calls = found
            # Thousands of goroutines have one stack, and share one copy of it.
            if (key := tuple(call.pc for call in calls)) not in shared:
                shared[key] = tuple(frame for call in calls for frame in call.frames)[:MAX_FRAMES]
                frames += len(shared[key])
            goroutine.frames = shared[key]
            reading.goroutines.append(goroutine)
            if frames > MAX_DISTINCT_FRAMES:
                raise _LimitError

        try:
            # Those at work come first, in case there is no time for all.
            for address in words(memory(start, min(count, MAX_GOROUTINES) * WORD)):
                check_time()
                state = _STATES.get(self._status(self._g(memory, address)))
                if state == "waiting":
                    parked.append(address)
                elif state:
                    add(address)
            for address in parked:
                add(address)
        except _LimitError:
            reading.is_partial = True
        # Memory that has gone reads as nothing, which must not pass for goroutines that have finished.
        is_there = self._starts_with_main(memory, start) and file(self._module.ftab, 1)
        if not reading.goroutines or not is_there:
            raise DamagedMemoryError
        return reading

    def _read_one(
        self, address: int, functions: Functions, memory: Read, check_time: Callable[[], None]
    ) -> tuple[Goroutine, list[Place]] | None:
        """A parked goroutine may wake while it is read. Then its record changes, and it is read again."""
        layout, found = self._layout, None
        for _ in range(TRIES):
            check_time()
            g = self._g(memory, address)
            if (state := _STATES.get(status := self._status(g))) is None:
                return None
            in_syscall = g[layout.syscallsp] != 0
            if status == _RUNNING and not in_syscall:
                start = max(g[_LOW], g[_HIGH] - MAX_STACK_BYTES)
                stack = StackBytes(start, memory(start, max(0, g[_HIGH] - start)))
                calls = unwind_running(functions, stack, g[layout.stktopsp], check_time)
                is_exact, is_settled = False, len(calls) > 1
            else:
                sp, pc = g[layout.syscallsp : layout.syscallsp + 2] if in_syscall else (g[_SP], g[_PC])
                size = min(g[_HIGH] - sp, MAX_STACK_BYTES) if g[_LOW] <= sp <= g[_HIGH] else 0
                stack = StackBytes(sp, memory(sp, size))
                is_still = self._g(memory, address) == g
                calls = unwind_parked(functions, stack, pc, 0 if in_syscall else g[layout.lr], check_time)
                is_deep = len(calls) == MAX_CALLS or size == MAX_STACK_BYTES
                is_exact = is_settled = is_still and (is_whole(calls) or is_deep)
            if calls:
                found = Goroutine(number=g[-1], state=state, approximate=not is_exact), calls
            if is_settled:
                break
        return found

    def _g(self, memory: Read, address: int) -> tuple[int, ...]:
        """Empty unless a goroutine's record is there."""
        g = words(memory(address, self._g_words * WORD))
        return g if len(g) == self._g_words and g[_ITSELF] == address else ()

    def _status(self, g: tuple[int, ...]) -> int:
        return g[self._layout.atomicstatus] & _STATUS_BITS if g else 0

    def _find_goroutines(self, memory: Read, check_time: Callable[[], None]) -> tuple[int, int]:
        """The address and length of `runtime.allgs`: a slice in `.bss` that starts with goroutine 1."""
        if self._allgs is not None:
            known = words(memory(self._allgs, 2 * WORD))
            if len(known) == 2 and self._starts_with_main(memory, known[0]):
                return known[0], known[1]
        found = []
        bss, end = self._module.bss, min(self._module.ebss, self._module.bss + MAX_DATA_BYTES)
        for chunk_at in range(bss, end, _CHUNK_BYTES):
            chunk = words(memory(chunk_at, min(_CHUNK_BYTES + 2 * WORD, end - chunk_at)))
            # Most words are zero, and `compress` passes over those without Python's help.
            in_use = compress(range(len(chunk) - 2), chunk)
            # The runtime starts several goroutines before any of the program's code runs.
            for index in [n for n in in_use if 1 < chunk[n + 1] < 1 << 24]:
                start, count, capacity = chunk[index : index + 3]
                if count <= capacity < 1 << 25 < start and not start % WORD:
                    check_time()
                    if self._starts_with_main(memory, start):
                        found.append((count, start, chunk_at + index * WORD))
        if not found:
            raise unknown_layout(self._executable.go)
        count, start, address = max(found)
        # While it works, the collector holds a copy, which does not grow.
        self._allgs = address if len(found) == 1 else None
        return start, count

    def _starts_with_main(self, memory: Read, start: int) -> bool:
        """This also proves the layout, which matters for a release of Go that is newer than this code."""
        first = words(memory(start, WORD))
        g = self._g(memory, first[0]) if first else ()
        return bool(g) and g[-1] == 1 and 0 < g[_HIGH] - g[self._layout.stktopsp] <= 256


def _time_limit(cpu_seconds: float) -> Callable[[], None]:
    started, cpu_ends = time.monotonic(), time.thread_time() + cpu_seconds

    def check() -> None:
        # The thread's own clock costs a system call, and cannot run faster than the wall's.
        passed = time.monotonic() - started
        if passed > cpu_seconds and (passed > WALL_SECONDS or time.thread_time() > cpu_ends):
            raise _LimitError

    return check
