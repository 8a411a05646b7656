"""Answers `explain`, `flush`, `ps` and `doctor`, on the thread of each connection."""

import os
import queue
import time
from collections.abc import Callable, Container
from itertools import takewhile
from typing import TypeVar

import msgspec

from tfcoroner.daemon.history_worker import HistoryWorker
from tfcoroner.daemon.live_views import LiveRunView, glimpses, redacted
from tfcoroner.daemon.recorder import Recorder
from tfcoroner.daemon.socket.protocol import PATIENCE_SECONDS, Reply, Request
from tfcoroner.daemon.upkeep import Upkeep
from tfcoroner.errors import UserError
from tfcoroner.host import procfs
from tfcoroner.model.live_run import LiveSummary
from tfcoroner.model.sources import EBPF
from tfcoroner.outlets.delivery import Delivery
from tfcoroner.outlets.delivery.otel_settings import OTEL, collector_digest
from tfcoroner.outlets.delivery.targets import target_digests
from tfcoroner.outlets.http.site import BusyError
from tfcoroner.recording.access import RECENT_SECONDS, Caller, JobIdentity, Match
from tfcoroner.recording.watcher import Watcher
from tfcoroner.settings import Settings
from tfcoroner.store.query import Filters
from tfcoroner.store.reader import StoreReader

MAX_EXPLAINED = 10
SETTLE_SECONDS = 5.0
JUDGING_SECONDS = PATIENCE_SECONDS - 5.0
_STILL_JUDGING = "tfcoroner is still judging a run that may be this job's. Call explain again in a moment."
_NOT_STORED = (
    "This job had an incident that tfcoroner could not store, or no longer holds. See `tfcoroner doctor`."
)
_CANNOT_TELL = "tfcoroner cannot tell which job is asking"
_DOUBTS = {
    Match.SAME_JOB: None,
    Match.SAME_TREE: f"{_CANNOT_TELL}, so this is the latest from this working tree, and may be an earlier "
    "job's. Setting TFCORONER_JOB to the job's ID in every step would tell it.",
    Match.OUT_OF_REACH: f"{_CANNOT_TELL}. An incident names this CI job, but its run had another user or "
    "container. Call explain in the step that ran Terraform, or see `sudo tfcoroner list` on the runner.",
    Match.UNPLACED: f"{_CANNOT_TELL}, and holds a recent incident that may or may not be this job's. Call "
    "explain in the step that ran Terraform, or see `sudo tfcoroner list` on the runner.",
    Match.ANOTHER_JOB: None,
}
"""From the best match to the worst."""
_TOLD = (Match.SAME_JOB, Match.SAME_TREE)

_Result = TypeVar("_Result")


class RequestHandler:
    def __init__(
        self,
        settings: Settings,
        watcher: Watcher,
        recorder: Recorder,
        delivery: Delivery,
        historian: HistoryWorker,
        upkeep: Upkeep,
    ) -> None:
        self._settings, self._watcher, self._recorder, self._delivery = settings, watcher, recorder, delivery
        self._historian, self._upkeep = historian, upkeep
        self._errands: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        user = procfs.credentials(os.getpid())
        self.status = Reply(capabilities=user.capabilities if user else 0)
        self.wake_up = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)

    def run_errands(self) -> None:
        """Call it on the event loop's thread when `wake_up` is readable."""
        os.eventfd_read(self.wake_up)
        self._watcher.drain()
        while not self._errands.empty():
            self._errands.get()()

    def answer(self, request: Request, caller: Caller) -> Reply:
        if request.action == "status":
            return msgspec.structs.replace(self.status, store_problem=self._upkeep.store_problem())
        if request.action == "delivery":
            is_watched = self._watcher.machine.watches(caller.lineage[0])
            targets = target_digests(self._settings) if is_watched else {}
            # This digest covers a header's secret, so it is only confirmed and never told.
            if is_watched and request.collector and request.collector == collector_digest(self._settings):
                targets[OTEL] = request.collector
            return Reply(targets=targets, copies_output=EBPF not in self._watcher.tracker.down)
        if request.action == "try_upload":
            return self._try_upload(caller)
        try:
            if request.action == "ps":
                return self._ps(caller)
            return self._flush(caller) if request.action == "flush" else self._explain(request, caller)
        except BusyError as error:
            return Reply(error=str(error))

    def live_runs(self) -> list[LiveSummary]:
        return redacted(self._glimpses())

    def _glimpses(self) -> list[LiveRunView]:
        return self._on_loop(lambda: glimpses(self._watcher.tracker.runs.values()))

    def _ps(self, caller: Caller) -> Reply:
        # Many jobs run as root, in a container or not.
        sees_all = _is_operator(caller) and not (caller.has_own_container or caller.job_instance)
        own = (
            one for one in self._glimpses() if sees_all or one.ticket.match(caller, None) is Match.SAME_JOB
        )
        return Reply(runs=redacted(own), sees_all_runs=sees_all)

    def _explain(self, request: Request, caller: Caller) -> Reply:
        from tfcoroner.outlets.bundle.archive import bundle_bytes

        is_all_judged = self._wait_for_verdicts(caller, request.working_tree)
        reply = Reply(bundles={} if self._settings.explain_bundles else None)
        reader = StoreReader(self._settings.state_path)
        matches = self._recorder.tickets.matches(caller, request.working_tree)
        remarks = self._recorder.remarks
        notices = {how: remarks.notices(caller, request.working_tree, how) for how in _TOLD}
        best = next(
            (how for how in _DOUBTS if how in matches.values() or notices.get(how)), Match.ANOTHER_JOB
        )
        if best is Match.ANOTHER_JOB and _has_recent_incident(reader, other_than=matches):
            best = Match.UNPLACED
        reply.doubt = _DOUBTS[best] if is_all_judged else _STILL_JUDGING
        if best not in _TOLD:
            return reply
        reply.notices = notices[best]
        for incident_id in [one for one, match in matches.items() if match is best][:MAX_EXPLAINED]:
            try:
                incident, files = reader.get_with_attachments(incident_id)
            except UserError:
                reply.doubt = reply.doubt or (None if reply.incidents else _NOT_STORED)
                continue
            reply.incidents.append(incident)
            if remarks.retries.got_over(incident.id):
                reply.retried.append(incident.id)
            if request.bundles and reply.bundles is not None:
                reply.bundles[incident.id] = bundle_bytes(incident, files)
        return reply

    def _flush(self, caller: Caller) -> Reply:
        deadline = time.monotonic() + self._settings.flush_seconds
        self._settle(min(deadline, time.monotonic() + SETTLE_SECONDS), lambda _: True)
        # A job may hurry what has ended, but may not close the incidents of runs that go on.
        if _is_operator(caller):
            self._on_loop(lambda: self._watcher.tracker.finalise_troubled(time.monotonic()))
        if not self._recorder.drain(max(0.1, deadline - time.monotonic())):
            return Reply(error="The state folder is too slow: incidents are still being written.")
        asked = self._historian.hurry_until(deadline)
        waiting = self._delivery.flush(max(0.1, deadline - time.monotonic()))
        if not waiting and not (self._historian.wait(asked, deadline) and self._sends_ends_by(deadline)):
            return Reply(error="Some runs are not yet in the bucket. The daemon's log says why.")
        if not waiting and self._recorder.traces and not self._recorder.traces.flush(deadline):
            return Reply(error="Some traces have not reached the collector. The daemon's log says why.")
        return Reply(waiting=waiting)

    def _sends_ends_by(self, deadline: float) -> bool:
        """A run whose end stays on a runner that is then deleted would be shown as lost."""
        while (publisher := self._watcher.publisher) and publisher.has_unsent_ends():
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.05)
        return True

    def _try_upload(self, caller: Caller) -> Reply:
        from tfcoroner.outlets.delivery.bucket import Bucket

        if not _is_operator(caller):
            return Reply(error="Only root or the daemon's own user may ask it for a write. Run with sudo.")
        try:
            return Reply(uploaded=Bucket(self._settings).try_a_write())
        except UserError as error:
            return Reply(error=str(error))

    def _wait_for_verdicts(self, caller: Caller, working_tree: str | None) -> bool:
        """Waits for each run that could change the caller's answer. Returns whether all are now judged."""

        def matters(run: JobIdentity) -> bool:
            match, known = (
                run.match(caller, working_tree),
                self._recorder.tickets.matches(caller, working_tree),
            )
            better = takewhile(lambda how: how is not match, _DOUBTS)
            return match is not Match.ANOTHER_JOB and set(better).isdisjoint(known.values())

        self._settle(caller.connected + SETTLE_SECONDS, matters)
        ranks = list(_DOUBTS)
        # The caller's own runs come first, since an incident among them makes the others irrelevant.
        runs = sorted(
            self._recorder.waiting(), key=lambda run: ranks.index(run.identity.match(caller, working_tree))
        )
        deadline = caller.connected + JUDGING_SECONDS
        return all(
            run.recorded.wait(max(0.1, deadline - time.monotonic())) for run in runs if matters(run.identity)
        )

    def _settle(self, deadline: float, matters: Callable[[JobIdentity], bool]) -> None:
        """Waits out the grace of the runs that have ended, in which the kernel's line may come."""
        tracker = self._watcher.tracker
        ended = self._on_loop(
            lambda: {key: JobIdentity.of(tracker.runs[key].record) for key in tracker.unsettled()}
        )
        while any(map(matters, ended.values())):
            time.sleep(0.05)
            ended = {key: ended[key] for key in ended.keys() & self._on_loop(tracker.unsettled)}
            if time.monotonic() >= deadline:
                return

    def _on_loop(self, function: Callable[[], _Result]) -> _Result:
        result: queue.SimpleQueue[_Result] = queue.SimpleQueue()
        self._errands.put(lambda: result.put(function()))
        os.eventfd_write(self.wake_up, 1)
        try:
            return result.get(timeout=SETTLE_SECONDS)
        except queue.Empty:
            raise BusyError("The daemon is stopping, or too busy to answer. Try again.") from None


def _has_recent_incident(reader: StoreReader, *, other_than: Container[str]) -> bool:
    """Those from before a restart have no ticket, so they could be any job's."""
    try:
        page = reader.page(Filters(since_ms=int(time.time() - RECENT_SECONDS) * 1000), None, MAX_EXPLAINED)
    except UserError:
        return False
    return any(incident.id not in other_than for incident in page.incidents)


def _is_operator(caller: Caller) -> bool:
    return caller.uid in (0, os.geteuid())
