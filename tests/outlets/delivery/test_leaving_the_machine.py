"""A real daemon, a real death, and a runner that is about to be deleted."""

import json
import signal

import pytest

from tests.support.daemon import Daemon, kill_provider_in_call, unpack, wait_for
from tests.support.outlets import Receiver
from tests.support.seaweedfs import SECRET_KEY
from tests.support.workspace import SLOW_CALL, Workspace


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "work", SLOW_CALL % 60)


def test_flush_fails_while_the_webhook_is_down_and_sigkill_loses_nothing(tmp_path, workspace, receiver):
    receiver.answer = 503
    with Daemon(tmp_path, webhook_url=receiver.url, flush_seconds=3) as daemon:
        victim = kill_provider_in_call(workspace)
        daemon.only_incident()
        assert daemon.cli("flush").returncode == 1
        assert daemon.metric("tfcoroner_delivery_queue_length", target="webhook") == 1
        daemon.stop(signal.SIGKILL)
        daemon.start()
        receiver.answer = 200
        wait_for(lambda: daemon.cli("flush").returncode == 0)
        assert daemon.metric("tfcoroner_incidents_total") == 0
    assert {(each["victim"]["pid"], each["final"]) for each in receiver.incidents()} == {(victim, True)}
    assert "secret-part" not in daemon.log


@pytest.mark.full
@pytest.mark.parametrize("how", ["SIGTERM", "flush"])
def test_a_death_just_before_the_end_reaches_the_bucket_and_the_webhook(
    tmp_path, workspace, receiver, s3, how
):
    with Daemon(tmp_path, webhook_url=receiver.url, flush_seconds=50, **s3.settings(how)) as daemon:
        victim = kill_provider_in_call(workspace)
        if how == "flush":
            assert daemon.cli("flush").returncode == 0
            daemon.stop(signal.SIGKILL)
        else:
            assert daemon.stop() == 0
    (uploaded,) = json.loads(daemon.cli("list", "--remote", "--json").stdout)["incidents"]
    assert (uploaded["cause"], uploaded["victim"]["pid"], uploaded["final"]) == ("killed", victim, True)
    assert receiver.incidents() == [uploaded]
    files = unpack(daemon.cli("bundle", "--remote", "-o", "-", text=False).stdout)
    assert any(b"time_sleep.wait: Creating..." in files[name] for name in files if name.startswith("logs/"))
    assert SECRET_KEY not in daemon.log


@pytest.mark.full
def test_targets_that_hang_do_not_hold_up_the_stop_and_a_restart_sends_the_full_queue(
    tmp_path, workspace, s3
):
    settings = s3.settings("restart") | {"max_queue": 2}
    with Receiver() as stuck:
        stuck.answer = "hang"
        unreachable = settings | {
            "upload_endpoint": stuck.origin,
            "webhook_url": stuck.url,
            "flush_seconds": 1,
        }
        with Daemon(tmp_path, **unreachable) as daemon:
            victims = [kill_provider_in_call(workspace) for _ in range(3)]
            wait_for(lambda: daemon.metric("tfcoroner_delivery_dropped_total", target="upload") == 1)
            assert daemon.stop() == 0
    assert "2 incidents are not yet delivered" in daemon.log
    with Daemon(tmp_path, **settings) as daemon:
        wait_for(lambda: daemon.metric("tfcoroner_delivery_sent_total", target="upload") == 2)
    uploaded = json.loads(daemon.cli("list", "--remote", "--json").stdout)["incidents"]
    assert [each["victim"]["pid"] for each in uploaded] == [victims[2], victims[1]]
