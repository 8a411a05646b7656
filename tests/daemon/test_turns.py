"""No job waits for a noisy one, and no caller is turned away or told "no incident" too early."""

import json
import select
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from msgspec.structs import replace

from tests.support.daemon import Daemon, wait_for
from tests.support.replay import Replay
from tests.support.standins import StandIns
from tests.support.stores import listed
from tfcoroner.daemon.history_worker import HistoryWorker
from tfcoroner.daemon.recorder import Recorder
from tfcoroner.daemon.socket import handlers
from tfcoroner.daemon.socket.protocol import Reply, Request, ask
from tfcoroner.daemon.socket.server import AgentSocket
from tfcoroner.model.run_record import STDERR, CapturedLog
from tfcoroner.outlets.delivery import Delivery
from tfcoroner.outlets.metrics import Metrics
from tfcoroner.recording import conclude
from tfcoroner.recording.access import Caller
from tfcoroner.settings import Settings
from tfcoroner.store.writer import Store

NOISY, QUIET = (10, 11, 12), 13


class BusyDaemon:
    """Four jobs have died. The three noisy ones are not judged until `may_finish` is set."""

    def __init__(self, settings, store):
        self.may_finish, self.replay, metrics = threading.Event(), Replay(), Metrics(dict)
        self.recorder = Recorder(settings, store, metrics, Delivery([]), HistoryWorker(settings, metrics))
        self.handler = handlers.RequestHandler(settings, self.replay, self.recorder, None, None, None)
        self.handler._on_loop = lambda function: function()

    def let_them_die(self):
        for pid in (*NOISY, QUIET):
            self.replay.start(pid, pid)
            self.replay.end(pid, pid + 0.5, 9)
        for snapshot in self.replay.final_snapshots():
            context, pid = snapshot.record.context, snapshot.record.core.pid
            context.job_instance, context.mounts = str(pid), "mounts"
            log = CapturedLog(name=STDERR, pieces=[b"x" * (1 if pid == QUIET else 40_000) + b"\n"])
            self.recorder.report(replace(snapshot, logs=[log]))
        self.recorder.start()

    def explain(self, job):
        place = {"uid": 0, "container": None, "has_own_container": False, "mounts": "mounts"}
        caller = Caller(**place, lineage=[], job_instance=str(job), connected=time.monotonic())
        reply = self.handler.answer(Request(action="explain"), caller)
        return [incident.victim.pid for incident in reply.incidents], reply.doubt


@pytest.fixture
def busy(tmp_path, monkeypatch):
    def slowly(snapshot, *rest, real=conclude.conclude):
        assert snapshot.record.core.pid == QUIET or daemon.may_finish.wait(60)
        return real(snapshot, *rest)

    monkeypatch.setattr(conclude, "conclude", slowly)
    settings = Settings(state_dir=str(tmp_path))
    with closing(Store(settings)) as store:
        daemon = BusyDaemon(settings, store)
        daemon.let_them_die()
        yield daemon
        daemon.may_finish.set()
        assert daemon.recorder.drain(60)


def test_a_quiet_job_is_told_of_its_incident_while_noisy_ones_are_still_judged(busy, tmp_path):
    assert busy.explain(QUIET) == ([QUIET], None)
    assert len(listed(tmp_path)) == 1
    busy.may_finish.set()
    assert [busy.explain(job) for job in NOISY] == [([job], None) for job in NOISY]


def test_explain_never_denies_what_it_has_not_judged(busy, monkeypatch):
    monkeypatch.setattr(handlers, "JUDGING_SECONDS", 0)
    victims, doubt = busy.explain(NOISY[-1])
    assert (victims, "still judging" in doubt) == ([], True)


def test_explain_never_denies_an_incident_that_the_store_lacks(busy, tmp_path):
    busy.explain(QUIET)
    next((tmp_path / "incidents").iterdir()).unlink()
    victims, doubt = busy.explain(QUIET)
    assert (victims, "had an incident" in doubt) == ([], True)


def test_fifty_callers_of_one_user_wait_their_turn(tmp_path_factory):
    all_have_connected, path = threading.Event(), tmp_path_factory.mktemp("s") / "socket"
    server = AgentSocket(path, lambda *_: Reply(waiting=int(all_have_connected.wait(60))))
    with closing(server), ThreadPoolExecutor(50) as pool:
        replies = [pool.submit(ask, path, Request(action="explain"), 60) for _ in range(50)]
        for _ in replies:
            assert select.select([server], [], [], 60)[0]
            server.accept()
        all_have_connected.set()
        assert [reply.result().waiting for reply in replies] == [1] * 50


@pytest.mark.full
def test_fifty_real_runs_that_stall_are_all_looked_at(tmp_path):
    with Daemon(tmp_path / "daemon", stall_seconds=5) as daemon, ExitStack() as stack:
        jobs = StandIns(tmp_path / "job")
        for number in range(50):
            with (tmp_path / f"{number}.log").open("wb") as log:
                core = stack.enter_context(
                    jobs.start_gated("read -r", f"apply{number}", stdout=log, stderr=log)
                )
            stack.callback(core.kill)
        wait_for(lambda: daemon.metric("tfcoroner_stalled_runs") == 50, what="50 stalls")
        runs = json.loads(daemon.get("/api/v1/live"))["runs"]
        assert [run for run in runs if "in time" in run["waiting"][0]["text"]] == []
