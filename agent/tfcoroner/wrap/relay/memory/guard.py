"""The guard's thread. It measures each limit as often as the policy asks, and takes the policy's steps."""

import contextlib
import signal
import threading
import time
from collections.abc import Callable

from tfcoroner.wrap.relay.memory import limits
from tfcoroner.wrap.relay.memory.brake import put_the_save_first
from tfcoroner.wrap.relay.memory.limits import MemoryLimit, Size
from tfcoroner.wrap.relay.memory.policy import CALM_PAUSE, SHORTEST_PAUSE, Growth, GuardAction, MemoryForecast
from tfcoroner.wrap.relay.memory.report import GuardReport, Shortage
from tfcoroner.wrap.relay.memory.survey import RunMember, Survey
from tfcoroner.wrap.relay.memory.victims import is_ours_to_lose, prefer_providers, take_memory_back
from tfcoroner.wrap.relay.notices import Notices
from tfcoroner.wrap.relay.processes import CoreProcess, Identity, JobProcess
from tfcoroner.wrap.relay.stop import OrderlyStop

SURVEY_SECONDS = 1.0
SEARCH_SECONDS = 0.25
"""How often it searches for a core while it knows of none, or for a process that explains a shortage."""
STACKS_SECONDS = 0.5
"""A provider is paused for this long before it is killed, so that the analysis can read its stacks."""
STACKS_NEED_SECONDS = 0.05
"""With less time left than this, a provider is killed at once. SIGSTOP does not end a long read of a file."""
RELEASE_SECONDS = 1.0
"""A killed process may take this long to give its memory back."""


class _WatchedLimit:
    def __init__(self, limit: MemoryLimit, size: Size) -> None:
        self.limit, self.size = limit, size
        self.cores: list[CoreProcess] = []
        self.growth = Growth()
        self.due = self.left_alone_until = 0.0
        self.is_rushed = False

    def measure(self) -> MemoryForecast:
        self.growth.add(time.monotonic(), self.limit.held().total)
        return self.outlook

    def wait_while(self, holds_for_room: Callable[[int], bool], seconds: float) -> None:
        until = time.monotonic() + seconds
        while holds_for_room(self.measure().room) and time.monotonic() < until:
            time.sleep(SHORTEST_PAUSE)

    @property
    def outlook(self) -> MemoryForecast:
        return MemoryForecast(self.size.limit, self.size.capacity - self.growth.latest, self.growth)


class MemoryGuard:
    def __init__(self, stop: OrderlyStop, notices: Notices) -> None:
        self._stop, self._notices = stop, notices
        self._survey, self._report = Survey(stop), GuardReport()
        self._watched: dict[str, _WatchedLimit] = {}
        self._survey_due = self._searched_at = 0.0
        self._killed: set[Identity] = set()

    def start(self) -> None:
        threading.Thread(target=self._work, name="memory-guard", daemon=True).start()

    def _work(self) -> None:
        while True:
            try:
                time.sleep(max(0.0, self._step() - time.monotonic()))
            except (MemoryError, OSError):
                time.sleep(CALM_PAUSE)
            except Exception as error:
                self._notices.warn(f"the memory guard has failed, and is off from here on: {error!r}.")
                return

    def _step(self) -> float:
        """Returns when the next is due."""
        # A survey would leave fast growth unwatched for a moment, so it waits, though not for ever.
        is_rushed = any(watched.is_rushed for watched in self._watched.values())
        survey_due = self._survey_due + SURVEY_SECONDS * is_rushed
        if is_surveying := time.monotonic() >= survey_due:
            self._find_cores_and_limits()
            self._survey.note_sizes()
            survey_due = time.monotonic() + (SURVEY_SECONDS if self._watched else SEARCH_SECONDS)
            self._survey_due = survey_due
        for watched in self._watched.values():
            if time.monotonic() >= watched.due:
                self._check(watched)
        if is_surveying:
            self._steer_the_kernel()
        return min([survey_due, *(watched.due for watched in self._watched.values())])

    def _find_cores_and_limits(self) -> None:
        """A script may have moved core to a cgroup of its own, and a limit may change at any time."""
        self._survey.find_cores()
        by_membership: dict[bytes, list[CoreProcess]] = {}
        for core in self._survey.cores:
            by_membership.setdefault(limits.read(f"/proc/{core.process.pid}/cgroup"), []).append(core)
        found: dict[str, _WatchedLimit] = {}
        for membership, cores in by_membership.items():
            for limit in limits.limits_of(membership.decode(errors="surrogateescape")):
                if limit.folder not in found and (size := limit.size()):
                    watched = self._watched.get(limit.folder) or _WatchedLimit(limit, size)
                    watched.limit, watched.size, watched.cores = limit, size, []
                    found[limit.folder] = watched
                if limit.folder in found:
                    found[limit.folder].cores += cores
        self._watched = found

    def _steer_the_kernel(self) -> None:
        """Scores are shares of the limit that is met, which is the machine's until a cgroup is half full."""
        for core in self._survey.cores:
            likely = [
                watched
                for watched in self._watched.values()
                if core in watched.cores
                and (watched.limit.scope == "global" or watched.outlook.room < watched.size.capacity / 2)
            ]
            nearest = min(likely, key=lambda watched: watched.outlook.room, default=None)
            if nearest and not nearest.limit.group:
                prefer_providers(core, nearest.size.capacity)

    def _check(self, watched: _WatchedLimit) -> None:
        outlook, now = watched.measure(), time.monotonic()
        pause = outlook.pause()
        watched.due, watched.is_rushed = now + pause, pause < CALM_PAUSE
        if now >= watched.left_alone_until and outlook.step(provider_grows=False) > GuardAction.WAIT:
            self._meet_shortage(watched)

    def _meet_shortage(self, watched: _WatchedLimit) -> None:
        # The limit may have been raised, or swap freed, since the last survey.
        if not (size := watched.limit.size()):
            return
        watched.size = size
        if not (members := self._members_by_growth(watched)):
            return
        victim = members[0]
        is_cause = _explains_the_growth(victim, watched)
        provider_grows = is_cause and victim.is_provider
        step = watched.outlook.step(provider_grows=provider_grows)
        if step is GuardAction.WAIT:
            return
        if not self._would_lose_a_process(watched, members):
            watched.left_alone_until = time.monotonic() + SEARCH_SECONDS
            return
        if provider_grows and step is GuardAction.KILL_PROVIDERS:
            self._end_growing_provider(watched, victim)
        elif is_cause:
            if step >= GuardAction.KILL_PROVIDERS:
                self._slow_down(victim.core)
            self._stop_core(watched, victim, step)
        else:
            for core in watched.cores:
                if largest := next((one for one in members if one.core is core), None):
                    self._stop_core(watched, largest, min(step, GuardAction.KILL_PROVIDERS))

    def _members_by_growth(self, watched: _WatchedLimit) -> list[RunMember]:
        """Core is blamed only after a fresh search, since a provider may have started since the last."""
        members = sorted(self._survey.members(watched.cores), reverse=True)
        is_explained = members and members[0].is_provider and _explains_the_growth(members[0], watched)
        if is_explained or time.monotonic() < self._searched_at + SEARCH_SECONDS:
            return members
        self._searched_at = time.monotonic()
        self._find_cores_and_limits()
        return sorted(self._survey.members(watched.cores), reverse=True)

    def _would_lose_a_process(self, watched: _WatchedLimit, members: list[RunMember]) -> bool:
        limit = watched.limit
        if limit.group == limit.folder:
            return True
        ours = {one.process.pid for one in members}.union(self._survey.job if limit.group else ())
        return is_ours_to_lose(limit, watched.size.capacity, members[0].core, ours)

    def _end_growing_provider(self, watched: _WatchedLimit, victim: RunMember) -> None:
        outlook, shortage = watched.outlook, _shortage(watched, victim)
        if outlook.room > watched.growth.within(STACKS_NEED_SECONDS):
            with contextlib.suppress(OSError, MemoryError):
                victim.process.send(signal.SIGSTOP)
                self._interrupt(victim.core, shortage)
                watched.wait_while(lambda room: room > outlook.room * 3 / 4, STACKS_SECONDS)
        self._kill(victim.process, victim.core, shortage)
        self._interrupt(victim.core, shortage)
        watched.wait_while(lambda room: room < outlook.room + victim.size / 2, RELEASE_SECONDS)

    def _stop_core(self, watched: _WatchedLimit, victim: RunMember, step: GuardAction) -> None:
        core, shortage = victim.core, _shortage(watched, victim)
        is_first_step = self._interrupt(core, shortage)
        if step >= GuardAction.KILL_PROVIDERS:
            for provider in core.providers:
                is_first_step |= self._kill(provider, core, shortage)
        # Core is lost either way. Only this leaves the rest of the job alive to say what happened.
        if step is GuardAction.KILL_CORE and watched.limit.group and not is_first_step:
            self._kill(core.process, core, shortage)

    def _slow_down(self, core: CoreProcess) -> None:
        """Only before its interrupt, since afterwards a thread that runs may be the one that saves."""
        if not self._stop.is_interrupted(core):
            put_the_save_first(core.process.pid)

    def _interrupt(self, core: CoreProcess, shortage: Shortage) -> bool:
        if was_sent := self._stop.interrupt(core, "memory"):
            self._report.add(shortage, core.process.pid, signal.SIGINT)
        return was_sent

    def _kill(self, process: JobProcess, core: CoreProcess, shortage: Shortage) -> bool:
        if process.identity in self._killed:
            return False
        self._killed.add(process.identity)
        is_core = process is core.process
        was_sent = (
            self._stop.end_core(core, "memory") if is_core else self._stop.end_provider(process, "memory")
        )
        if was_sent:
            self._report.add(shortage, process.pid, signal.SIGKILL)
            take_memory_back(process.pid)
        return was_sent


def _explains_the_growth(member: RunMember, watched: _WatchedLimit) -> bool:
    return member.gained > 0 and member.gained >= watched.growth.within(SURVEY_SECONDS) / 4


def _shortage(watched: _WatchedLimit, victim: RunMember) -> Shortage:
    used = min(watched.growth.latest, watched.size.limit)
    return Shortage(watched.limit.scope, watched.size.limit, used, victim.process.pid, victim.size)
