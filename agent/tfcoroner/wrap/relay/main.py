"""Runs the command as if nothing stood in between. No fault of the analysis can reach it."""

import contextlib
import os
import select
import signal
import stat
import time
from typing import NoReturn

from tfcoroner.wrap.relay import private_log
from tfcoroner.wrap.relay.children import dismiss, has_ended, leave_copying, start_analysis, start_command
from tfcoroner.wrap.relay.command import SignalState, become, original_environment, say, take_signals
from tfcoroner.wrap.relay.deadline import NEVER, TIMED_OUT, Deadline
from tfcoroner.wrap.relay.descriptors import inherited, is_ready, let_go, occupy_closed_streams
from tfcoroner.wrap.relay.feed import Feed
from tfcoroner.wrap.relay.handover import CancelSignal, CommandEnd, Launch, Options
from tfcoroner.wrap.relay.memory_access import MemoryAccess
from tfcoroner.wrap.relay.notices import Notices
from tfcoroner.wrap.relay.processes import read_process
from tfcoroner.wrap.relay.pump import output_groups, pump_for
from tfcoroner.wrap.relay.signals import (
    CANCELS,
    GUARDED_CANCELS,
    PASSED_ON,
    comm_of,
    end_as,
    signals_survived_by,
)
from tfcoroner.wrap.relay.stop import OrderlyStop
from tfcoroner.wrap.relay.witness import Witness

ANALYSIS_SECONDS = 60.0
HURRIED_SECONDS = 5.0
"""What is left for the verdict after a signal."""
LAST_OUTPUT_SECONDS = 0.5
"""How long a stalled reader may hold `run` after a fatal signal. Another process then waits for it."""
TOO_BRIEF_SECONDS = 0.1
"""A command that succeeds this quickly was over before the analysis could see it."""

_RETRY_SECONDS = 0.1


def run(argv: list[str], options: Options) -> NoReturn:
    environ, signals = original_environment(), take_signals(_awaited(options))
    with contextlib.ExitStack() as cleanup:
        try:
            occupy_closed_streams()
            relay = _Relay(argv, environ, options, signals, cleanup)
        except (OSError, RuntimeError, MemoryError) as error:
            # A limit on processes, threads or files. The command alone may still fit.
            cleanup.close()
            how = "unwatched" if options.deadline is None else "unwatched and with no deadline"
            how += ", with no guard" if options.guards_cancels or options.guards_memory else ""
            say(f"the command runs {how}: {getattr(error, 'strerror', None) or error}.")
            become(argv, environ, signals)
        status = relay.finish(relay.wait())
    end_as(status)


def _awaited(options: Options) -> frozenset[int]:
    return PASSED_ON | {
        signal.SIGCHLD,
        signal.SIGWINCH,
        *([signal.SIGTSTP] if options.guards_cancels else []),
    }


class _Relay:
    """Its main thread waits only for signals. The others raise SIGCHLD when they have news for it."""

    def __init__(
        self,
        argv: list[str],
        environ: dict[str, str],
        options: Options,
        signals: SignalState,
        cleanup: contextlib.ExitStack,
    ) -> None:
        """Starts the command. If it raises, the command has not started."""
        log, callers, self._awaited = None, inherited(), _awaited(options)
        if private_log.is_wanted(argv, environ, options) and (fd := private_log.make()):
            # The analysis inherits the descriptor, and so can read it even after the relay has died.
            log, environ = f"/proc/self/fd/{fd}", environ | private_log.variables_for(fd)
        groups = output_groups()
        sizes = {fds: os.fstat(fds[0]).st_size for fds in groups if stat.S_ISREG(os.fstat(fds[0]).st_mode)}
        self._notices = Notices()
        memory = MemoryAccess()
        self._analysis, self._channel = start_analysis(options, self._notices, memory)
        cleanup.callback(dismiss, self._analysis)
        # After the analysis, which must not hold the pipe that tells the witness of the relay's death.
        self._witness = Witness(has_own_group=options.guards_cancels)
        cleanup.callback(self._witness.dismiss)
        self._feed = Feed(self._channel)
        self._stop = OrderlyStop(options.is_core_name, self._notices, self._feed.tell)
        self._deadline = Deadline(options.deadline, self._stop, self._notices)
        self._pumps = [pump for fds in groups if (pump := pump_for(fds, self._feed.add, self._notices))]
        self._guard = None
        if options.guards_cancels:
            from tfcoroner.wrap.relay.cancel_guard import CancelGuard, grace_in

            self._guard = CancelGuard(options.grace or grace_in(environ), self._stop, self._witness)
            for pump in self._pumps:
                pump.outlasts_its_reader = self._guard.expects_readers_to_leave
        self._pumps_errors = any(2 in pump.targets for pump in self._pumps)
        pumped = {pump.targets: pump.inlet_id for pump in self._pumps}
        self._started = time.monotonic()
        self._received: set[int] = set()
        self._survived: set[int] = set()
        self._is_cancelled = self._is_hurried = self._was_interrupted_late = False

        def start_threads(command: int) -> None:
            self._stop.command = command
            if self._guard:
                self._guard.admit(command)
            for pump in self._pumps:
                pump.start()
            memory.serve()
            if options.guards_memory:
                from tfcoroner.wrap.relay.memory.guard import MemoryGuard

                MemoryGuard(self._stop, self._notices).start()
            ticks = process.start_ticks if (process := read_process(command)) else 0
            self._feed.start(Launch(command, argv, environ, self._started, sizes, log, pumped, ticks))

        self._command = start_command(argv, environ, signals, self._pumps, start_threads)
        let_go(callers)

    def wait(self) -> int:
        guard = self._guard
        while not has_ended(self._command) or (guard and guard.has_more_to_guard()):
            retry_at = time.monotonic() + _RETRY_SECONDS if self._print_notices() else NEVER
            received = self._wait_for_signal(min(self._deadline.due, guard.due if guard else NEVER, retry_at))
            if received:
                self._pass_on(received)
            if (stopped_by := self._witness.check()) and guard:
                guard.group_was_stopped(stopped_by)
            if guard:
                guard.act()
            if time.monotonic() >= self._deadline.due:
                self._deadline.act()
        if guard:
            guard.close()
        # A signal that came with the end was the command's, and must not now hurry the relay.
        while received := signal.sigtimedwait(PASSED_ON, 0):
            self._note(received)
        self._survived = signals_survived_by(self._command)
        return os.waitpid(self._command, 0)[1]

    def finish(self, status: int) -> int:
        """Passes on the last output, and waits for the verdict. Returns the status to end with."""
        ended = time.monotonic()
        # The analysis answers once it has read the settings, and warned of any that are bad.
        is_ready(self._channel.fileno(), select.POLLIN, HURRIED_SECONDS)
        fatal = self._pass_on_last_output(status)
        self._print_notices(is_last=True)
        if status or self._is_cancelled or ended - self._started > TOO_BRIEF_SECONDS:
            self._feed.end(CommandEnd(status, ended))
            self._wait_for_verdict()
        if self._guard and self._guard.signal:
            return self._guard.signal
        if self._was_interrupted_late or fatal:
            return fatal or signal.SIGINT
        return status or (TIMED_OUT << 8 if "deadline" in self._stop.reasons else 0)

    def _note(self, received: signal.struct_siginfo) -> None:
        number, sender = received.si_signo, received.si_pid
        self._received.add(number)
        is_cancel = number in (GUARDED_CANCELS if self._guard else CANCELS)
        if is_cancel and not self._is_cancelled and signal.getsignal(number) is not signal.SIG_IGN:
            self._is_cancelled, self._deadline.due = True, NEVER
            self._feed.tell(
                CancelSignal(
                    time.monotonic(), number, received.si_code, sender, comm_of(sender), received.si_uid
                )
            )

    def _pass_on(self, received: signal.struct_siginfo) -> None:
        self._note(received)
        if self._guard:
            self._guard.take(received)
        elif received.si_signo in CANCELS and self._stop.leave_to_the_cancel():
            # Else the witness's word of this signal would be taken for word of the next.
            self._witness.went_to_the_group(received)
        elif received.si_signo in PASSED_ON:
            self._witness.pass_on(received, self._command)

    def _print_notices(self, *, is_last: bool = False) -> bool:
        """Returns whether some must wait for a line to end."""
        if self._pumps_errors or not is_ready(self._notices.source, select.POLLIN, 0):
            return False
        return self._notices.print_to_file(is_last=is_last)

    def _pass_on_last_output(self, status: int) -> int | None:
        """Alone, the command would still be writing it. Returns a signal that it would then have died of."""
        for pump in self._pumps:
            pump.finish()
        was_cancelled = os.WIFSIGNALED(status) and os.WTERMSIG(status) in self._received
        fatal, until = None, time.monotonic() + LAST_OUTPUT_SECONDS if was_cancelled else NEVER
        while self._is_copying() and time.monotonic() < until:
            if (number := self._next_late_signal(until)) and number not in self._survived and until == NEVER:
                fatal, until = number, time.monotonic() + LAST_OUTPUT_SECONDS
        self._was_interrupted_late &= signal.SIGINT not in self._survived
        fatal = fatal if self._is_copying() else None
        for pump in self._pumps:
            pump.give_up()
        until = time.monotonic() + HURRIED_SECONDS
        while self._is_copying() and time.monotonic() < until:
            self._next_late_signal(until)
        for pump in self._pumps:
            if pump.has_more and not pump.is_copying:
                leave_copying(pump)
        return fatal

    def _wait_for_verdict(self) -> None:
        until = time.monotonic() + (HURRIED_SECONDS if self._is_hurried else ANALYSIS_SECONDS)
        while not has_ended(self._analysis) and time.monotonic() < until:
            if self._next_late_signal(until):
                until = min(until, time.monotonic() + HURRIED_SECONDS)

    def _is_copying(self) -> bool:
        return any(pump.is_copying for pump in self._pumps)

    def _next_late_signal(self, until: float) -> int | None:
        received = self._wait_for_signal(until)
        if received is None or received.si_signo not in PASSED_ON:
            return None
        if signal.getsignal(received.si_signo) is signal.SIG_IGN:
            return None
        self._is_hurried = True
        # Alone, the command would have ended, and this Ctrl-C would have stopped the script that ran it.
        if received.si_signo == signal.SIGINT and self._witness.went_to_the_group(received):
            self._was_interrupted_late = True
        return received.si_signo

    def _wait_for_signal(self, until: float) -> signal.struct_siginfo | None:
        """Returns None when the time is up, or there is other news."""
        if until == NEVER:
            received: signal.struct_siginfo | None = signal.sigwaitinfo(self._awaited)
        else:
            received = signal.sigtimedwait(self._awaited, max(0.0, until - time.monotonic()))
        if received and received.si_signo == signal.SIGWINCH:
            for pump in self._pumps:
                pump.copy_window_size()
        return received if received and received.si_signo in self._awaited - {signal.SIGCHLD} else None
