import base64
import email.utils
import errno
import hashlib
import hmac
import itertools
import json
import os
import shutil
import threading
import time
from pathlib import Path

import msgspec
import pytest

from tests.support.daemon import wait_for
from tests.support.incidents import incident
from tests.support.outlets import Receiver, sending
from tests.support.ports import reserved_port
from tests.support.stores import DAMAGED_JSON, ids
from tfcoroner.errors import UserError
from tfcoroner.outlets.delivery import courier, webhook
from tfcoroner.outlets.delivery.post import post
from tfcoroner.outlets.delivery.spool import Spool

pytestmark = pytest.mark.usefixtures("short_pauses")


@pytest.fixture
def secret(tmp_path):
    (tmp_path / "secret").write_text("a shared secret\r\n")
    return str(tmp_path / "secret")


def test_with_no_target_nothing_is_made_or_started(tmp_path):
    threads = set(threading.enumerate())
    with sending(tmp_path) as sender:
        sender.finalise(incident())
        assert (sender.delivery.flush(60), set(threading.enumerate()) - threads) == (0, set())
    assert not (tmp_path / "queue").exists()


def test_the_signature_matches_the_example_of_the_standard_webhooks_libraries():
    key = base64.b64decode("MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")
    signature = webhook.sign(key, "msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", b'{"test": 2432232314}')
    assert signature == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def test_an_incident_arrives_signed_with_each_secret(tmp_path, receiver, secret):
    with sending(tmp_path, webhook_url=receiver.url + "?a=b%20c", webhook_secret_file=secret) as sender:
        Path(secret).write_text("a shared secret\r\n\r\nwhsec_bmV3IGtleQ\r\n")
        sender.finalise(incident())
        assert sender.delivery.flush(60) == 0
        assert [
            sender.metric(name, "webhook") for name in ("sent_total", "failures_total", "queue_length")
        ] == [1, 0, 0]
    (request,) = receiver.requests
    assert (request.path, request.body) == (
        "/hook/secret-part-of-url?a=b%20c",
        msgspec.json.encode(incident()),
    )
    signed = f"{incident().id}.{request.headers['webhook-timestamp']}.".encode() + request.body
    digests = [hmac.new(key, signed, hashlib.sha256).digest() for key in (b"a shared secret", b"new key")]
    assert request.headers["webhook-signature"].split() == [
        f"v1,{base64.b64encode(each).decode()}" for each in digests
    ]
    assert os.listdir(tmp_path / "queue/webhook") == []


def test_a_jobs_text_cannot_mention_or_link_in_slack(tmp_path, receiver, monkeypatch):
    hostile = "<!channel> <https://evil.example|click> &"
    (tmp_path / "webhook_url").write_text(f"{receiver.url}\n")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    with sending(tmp_path / "state", webhook_format="slack") as sender:
        sender.finalise(incident(summary=hostile * 200, project=hostile, advice=[hostile]))
        assert sender.delivery.flush(60) == 0
    assert (b"<" in receiver.accepted[0].body, b"mrkdwn" in receiver.accepted[0].body) == (False, False)
    (message,) = receiver.incidents()
    summary = message["blocks"][1]["text"]["text"]
    assert (summary.startswith("&lt;!channel&gt;"), len(summary)) == (True, 3000)
    assert "evil" not in message["text"]


@pytest.mark.parametrize("answer", [429, 500, 401, "hang", "trickle"])
def test_a_bad_answer_causes_no_loss_and_no_stall(tmp_path, receiver, monkeypatch, caplog, answer):
    monkeypatch.setattr(webhook, "DEADLINE_SECONDS", 0.3)
    receiver.script += [answer, answer]
    made = [incident(number) for number in range(3)]
    with sending(tmp_path, webhook_url=receiver.url) as sender:
        sender.finalise(*made)
        wait_for(lambda: sender.metric("sent_total", "webhook") == 3)
        assert sender.metric("failures_total", "webhook") >= 2
        assert sender.metric("dropped_total", "webhook") == 0
    assert set(receiver.ids()) == set(ids(made))
    assert "will be tried again" in caplog.text
    assert "secret-part" not in caplog.text


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_redirect_is_not_followed(tmp_path, receiver, secret, caplog, status):
    with (
        Receiver() as other,
        sending(tmp_path, webhook_url=receiver.url, webhook_secret_file=secret) as sender,
    ):
        receiver.script.append((status, {"Location": other.url}))
        sender.finalise(incident())
        assert sender.delivery.flush(60) == 0
    assert (other.requests, receiver.ids()) == ([], [incident().id])
    assert "redirects are never followed" in caplog.text


def test_an_untrusted_certificate_gets_nothing(tmp_path, certificate, monkeypatch, caplog):
    with Receiver(tls=certificate) as receiver:
        url = receiver.url.replace("://", "://user:p%40ss@")
        with sending(tmp_path, webhook_url=url) as sender:
            sender.finalise(incident())
            wait_for(lambda: "certificate is not trusted" in caplog.text)
            assert receiver.requests == []
            monkeypatch.setenv("SSL_CERT_FILE", str(certificate[0]))
            assert sender.delivery.flush(60) == 0
    assert receiver.accepted[0].headers["Authorization"] == "Basic " + base64.b64encode(b"user:p@ss").decode()


def test_tls_goes_by_the_proxy_which_sees_only_the_host(tmp_path, receiver, certificate, monkeypatch, caplog):
    proxy = receiver
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate[0]))
    monkeypatch.setenv("HTTPS_PROXY", proxy.origin.replace("://", "://me:s%C3%A9cret@"))
    proxy.answer = 407
    with Receiver(tls=certificate) as far, sending(tmp_path, webhook_url=far.url) as sender:
        sender.finalise(incident(0))
        wait_for(lambda: "Check HTTPS_PROXY" in caplog.text)
        proxy.answer = 200
        assert sender.delivery.flush(60) == 0
        tunnels = len(proxy.requests)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        sender.finalise(incident(1))
        assert sender.delivery.flush(60) == 0
    assert (len(far.accepted), len(proxy.requests)) == (2, tunnels)
    assert {request.path for request in proxy.requests} == {far.origin.removeprefix("https://")}
    login = base64.b64encode("me:sécret".encode()).decode()
    assert proxy.requests[-1].headers["Proxy-Authorization"] == f"Basic {login}"
    assert "Proxy-Authorization" not in far.accepted[0].headers
    assert "cret" not in caplog.text


@pytest.mark.parametrize(("header", "seconds"), [("90", 90), ("soon", 0), ("-5", 0), ("a date", 600)])
def test_retry_after_is_seconds_or_a_date(receiver, header, seconds):
    date = email.utils.formatdate(time.time() + 600, usegmt=True)
    receiver.answer = (429, {"Retry-After": header.replace("a date", date)})
    assert post(receiver.url, b"", {}, seconds=60) == (429, pytest.approx(seconds, rel=0.1))


def test_a_malformed_reply_does_not_put_the_url_in_the_log(receiver, caplog):
    receiver.answer = (200, {"no colon\r\nX": "y"})
    assert post(receiver.url, b"", {}, seconds=60).status == 200
    assert caplog.text == ""


def test_a_refused_connection_is_explained():
    with pytest.raises(UserError, match="cannot be reached: Connection refused"):
        post(f"http://127.0.0.1:{reserved_port()}/secret", b"", {}, seconds=60)


def test_pauses_grow_and_retry_after_is_honoured(tmp_path, receiver):
    receiver.script += [500] * 5 + [200, (429, {"Retry-After": "1"})]
    with sending(tmp_path, webhook_url=receiver.url) as sender:
        sender.finalise(incident(0))
        wait_for(lambda: receiver.accepted)
        sender.finalise(incident(1))
        assert sender.delivery.flush(60) == 0
    gaps = [later.time - earlier.time for earlier, later in itertools.pairwise(receiver.requests)]
    assert all(gap >= least for gap, least in zip(gaps, [0.01, 0.02, 0.04, 0.08, 0.16, 0, 1], strict=True))


def test_an_incident_that_is_always_refused_blocks_no_other(tmp_path, receiver):
    receiver.answer = lambda request: 413 if request.headers["webhook-id"] == incident(0).id else 200
    with sending(tmp_path, webhook_url=receiver.url) as sender:
        sender.finalise(*map(incident, range(4)))
        wait_for(lambda: sender.metric("sent_total", "webhook") == 3)
        assert sender.delivery.flush(0.1) == 1


def test_flush_cuts_a_long_pause_short(tmp_path, receiver, monkeypatch):
    monkeypatch.setattr(courier.random, "uniform", lambda *_: 1e6)
    receiver.script.append(500)
    with sending(tmp_path, webhook_url=receiver.url) as sender:
        sender.finalise(incident())
        wait_for(lambda: sender.metric("failures_total", "webhook"))
        assert sender.delivery.flush(60) == 0


def test_a_hanging_webhook_does_not_delay_the_upload(tmp_path, receiver, monkeypatch):
    monkeypatch.setattr(webhook, "DEADLINE_SECONDS", 600)
    receiver.answer = "hang"
    with sending(tmp_path / "state", webhook_url=receiver.url, upload_url=tmp_path.as_uri()) as sender:
        sender.finalise(incident(0), incident(1))
        wait_for(lambda: sender.metric("sent_total", "upload") == 2)
        assert sender.delivery.flush(0.1) == 2


def test_a_full_queue_drops_and_counts_the_oldest_and_a_restart_sends_the_rest(tmp_path, receiver):
    receiver.answer = 503
    made = [incident(number) for number in range(5)]
    with sending(tmp_path, webhook_url=receiver.url, max_queue=3) as sender:
        sender.finalise(*made)
        assert [sender.metric(name, "webhook") for name in ("queue_length", "dropped_total")] == [3, 2]
    (tmp_path / "queue/webhook" / made[4].id).write_bytes(b"\xff damaged")
    with Receiver() as mended, sending(tmp_path, webhook_url=mended.url, max_queue=3) as sender:
        wait_for(lambda: sender.metric("queue_length", "webhook") == 0)
    assert sorted(mended.ids()) == ids(made[2:])


def test_a_crash_before_the_final_put_sends_no_draft_and_loses_nothing(tmp_path, receiver):
    with sending(tmp_path, webhook_url=receiver.url) as sender:
        sender.store.put(incident(final=False), [], job="a")
        sender.delivery.enqueue(incident().id)
    with sending(tmp_path, webhook_url=receiver.url) as sender:
        assert sender.delivery.flush(0.2) == 1
        sender.store.put(incident(), None, job="a")
        sender.delivery.wake()
        assert sender.delivery.flush(60) == 0
    assert [each["final"] for each in receiver.incidents()] == [True]


@pytest.mark.parametrize("found", ["a draft", "nothing"])
def test_a_final_put_just_as_the_courier_looks_is_sent_at_once(tmp_path, receiver, monkeypatch, found):
    def load_and_be_overtaken(*args):
        stored = load(*args)
        looked.set()
        overtaken.wait(60)
        return stored

    load, looked, overtaken = courier.Courier._load, threading.Event(), threading.Event()
    monkeypatch.setattr(courier.Courier, "_load", load_and_be_overtaken)
    monkeypatch.setattr(courier, "_HOLD_SECONDS", 3600)
    monkeypatch.setattr(courier, "_SECOND_LOOK_SECONDS", 3600)
    with sending(tmp_path, webhook_url=receiver.url) as sender:
        if found == "a draft":
            sender.store.put(incident(final=False), [], job="a")
        sender.delivery.enqueue(incident().id)
        sender.delivery.wake()  # As a flush does.
        assert looked.wait(60)
        sender.store.put(incident(), [], job="a")
        sender.delivery.wake()
        overtaken.set()
        wait_for(lambda: receiver.accepted)
    assert [each["final"] for each in receiver.incidents()] == [True]


def test_a_change_made_while_the_first_version_is_in_flight_is_sent_too(tmp_path, receiver):
    with sending(tmp_path, webhook_url=receiver.url) as sender:
        receiver.script.append(lambda _: receiver.released.wait(60) and 200)
        sender.finalise(incident(summary="First."))
        wait_for(lambda: receiver.requests)
        sender.finalise(incident(summary="Second."))
        receiver.released.set()
        assert sender.delivery.flush(60) == 0
    assert [each["summary"] for each in receiver.incidents()] == ["First.", "Second."]


def test_an_incident_pruned_while_it_waits_is_counted_as_dropped(tmp_path, receiver):
    with sending(tmp_path, webhook_url=receiver.url, max_incidents=1) as sender:
        receiver.script.append(lambda _: receiver.released.wait(60) and 500)
        sender.finalise(incident(0))
        wait_for(lambda: receiver.requests)
        sender.finalise(incident(1))
        receiver.released.set()
        assert sender.delivery.flush(60) == 0
        assert sender.metric("dropped_total", "webhook") == 1
    assert receiver.ids() == [incident(1).id]


@pytest.mark.parametrize("damage", DAMAGED_JSON)
def test_an_incident_whose_place_in_the_queue_is_damaged_is_still_sent(tmp_path, receiver, damage):
    receiver.answer = 500
    with sending(tmp_path, webhook_url=receiver.url) as sender:
        sender.finalise(incident())
        wait_for(lambda: receiver.requests)
    (tmp_path / "queue/webhook" / incident().id).write_bytes(DAMAGED_JSON[damage])
    receiver.answer = 200
    with sending(tmp_path, webhook_url=receiver.url) as sender:
        assert sender.delivery.flush(60) == 0
        wait_for(lambda: sender.metric("sent_total", "webhook") == 1)


def test_an_incident_is_sent_even_if_the_queue_cannot_be_written(tmp_path, receiver, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Spool, "add", full)
    with sending(tmp_path, webhook_url=receiver.url) as sender:
        sender.finalise(incident())
        assert sender.delivery.flush(60) == 0
        assert b"tfcoroner_store_failures_total 1" in sender.metrics.exposition()
    assert receiver.ids() == [incident().id]


@pytest.mark.parametrize("step", [-86_400, 86_400])
def test_a_step_of_the_clock_neither_stalls_the_queue_nor_ages_it(tmp_path, receiver, monkeypatch, step):
    receiver.answer = 500
    with sending(tmp_path, webhook_url=receiver.url) as sender:
        sender.finalise(incident())
        wait_for(lambda: receiver.requests)
        wall = time.time
        monkeypatch.setattr(time, "time", lambda: wall() + step)
        assert 0 < sender.metric("oldest_age_seconds", "webhook") < 600
        receiver.answer = 200
        wait_for(lambda: receiver.accepted)


def test_a_queue_of_format_1_is_still_sent(tmp_path, receiver):
    state = shutil.copytree(Path(__file__).parents[2] / "fixtures/store/format-1", tmp_path / "state")
    receiver.answer = 500
    with sending(state, webhook_url=receiver.url, max_age_days=100_000) as sender:
        queued = json.loads((state / "queue/webhook/20260301T100000Z-3a4ef8").read_text())["queued"]
        age = max(0, time.time() - queued)
        assert sender.metric("oldest_age_seconds", "webhook") == pytest.approx(age, abs=600)
        receiver.answer = 200
        assert sender.delivery.flush(60) == 0
    assert receiver.ids() == ["20260301T100000Z-3a4ef8"]


@pytest.mark.parametrize(
    "url",
    [
        "127.0.0.1/secret-part",
        "ftp://127.0.0.1/secret-part",
        "http://127.0.0.1:x/secret-part",
        "http://127.0.0.1/a secret-part",
    ],
)
def test_a_bad_url_is_refused_at_the_start_without_quoting_it(tmp_path, url):
    with pytest.raises(UserError, match="is not one URL") as refusal, sending(tmp_path, webhook_url=url):
        pass
    assert "secret-part" not in str(refusal.value)
