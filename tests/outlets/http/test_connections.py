"""Slow, greedy and broken clients, with and without TLS."""

import errno
import io
import random
import resource
import socket
import ssl
import sys
import tarfile
import threading
from contextlib import ExitStack, closing, suppress

import pytest

from tests.support.daemon import wait_for
from tests.support.incidents import incident
from tests.support.stores import open_store
from tfcoroner.model.attachment import Attachment
from tfcoroner.outlets.http import request, server
from tfcoroner.outlets.http.server import MAX_CONNECTIONS
from tfcoroner.store.reader import StoreReader

ID = incident().id
LARGE_BYTES = 32 << 20


def read_to_end(connection):
    received = b""
    with suppress(ConnectionResetError, ssl.SSLEOFError):
        while data := connection.recv(65536):
            received += data
    return received


def request_for_a_large_file(client):
    """Its answer is more than the kernel's buffers take."""
    with open_store(client.state) as store:
        store.put(incident(), [Attachment("logs/large.log", bytes(LARGE_BYTES))], job="a")
    token = (client.state / "token").read_text().strip()
    headers = f"Host: x\r\nAuthorization: Bearer {token}\r\n"
    return f"GET /incidents/{ID}/logs/large.log HTTP/1.1\r\n{headers}\r\n".encode()


def test_a_large_bundle_arrives_whole(either):
    noise = random.Random(1).randbytes(8 << 20)
    with open_store(either.state) as store:
        store.put(incident(), [Attachment("logs/noise.log", noise)], job="a")
    response = either.get(f"/api/v1/incidents/{ID}/bundle")
    assert response.getheader("Content-Disposition") == f'attachment; filename="{ID}.tar.gz"'
    with tarfile.open(fileobj=io.BytesIO(response.body)) as archive:
        assert archive.extractfile(f"{ID}/logs/noise.log").read() == noise


def test_a_connection_serves_many_requests_of_any_size(either):
    with closing(either.connection()) as connection:
        connection.connect()
        first = connection.sock
        for path, padding in [("/metrics", 0), ("/", 12_000), ("/healthz", 15_000)]:
            connection.request("GET", path, headers={"X-Padding": "x" * padding})
            assert connection.getresponse().read()
        assert connection.sock is first
        connection.request("GET", "/healthz", headers={"X-Padding": "x" * 16_400})
        with pytest.raises((ConnectionError, ssl.SSLEOFError)):
            connection.getresponse()


def test_five_hundred_slow_clients_stop_no_one(patient, either):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 4096), hard))
    with ExitStack() as slow:
        for number in range(500):
            connection = slow.enter_context(either.socket(handshake=number % 3 == 0))
            half_a_hello = b"\x16\x03\x01\x02\x00\x01" if either.tls else b"G"
            connection.sendall([b"GET /metrics HTTP/1.1\r\nHost: x", half_a_hello, b""][number % 3])
        assert [either.get(path).status for path in ("/metrics", "/healthz", "/api/v1/incidents")] == [
            200
        ] * 3
        assert sum(not stream.closed() for stream in list(either.server._streams)) <= MAX_CONNECTIONS


@pytest.fixture
def hasty(monkeypatch):
    monkeypatch.setattr(server, "REQUEST_SECONDS", 1)


@pytest.fixture
def patient(monkeypatch):
    monkeypatch.setattr(server, "REQUEST_SECONDS", 600)


def test_trickling_bytes_does_not_extend_the_deadline(hasty, either):
    def is_cut_off():
        try:
            connection.sendall(b"x")
        except OSError:
            return True

    with either.socket() as connection:
        wait_for(is_cut_off)
    with either.socket(handshake=False) as silent:
        assert silent.recv(1) == b""


@pytest.mark.parametrize("ending", ["never reads", "hangs up"])
def test_an_answer_that_is_not_taken_is_dropped(either, monkeypatch, caplog, ending):
    monkeypatch.setattr(request, "RESPONSE_SECONDS", 0.3 if ending == "never reads" else 600)
    with either.socket() as connection:
        connection.sendall(request_for_a_large_file(either))
        assert connection.recv(12) == b"HTTP/1.1 200"
        if ending == "hangs up":
            connection.close()
        wait_for(lambda: all(stream.closed() for stream in list(either.server._streams)))
        assert ending == "hangs up" or len(read_to_end(connection)) < LARGE_BYTES
    assert caplog.text == ""


def test_pipelined_requests_cannot_pile_up_answers(either, monkeypatch):
    monkeypatch.setattr(request, "RESPONSE_SECONDS", 0.3)
    read, get = [], StoreReader.get_with_attachments
    monkeypatch.setattr(StoreReader, "get_with_attachments", lambda *args: read.append(1) or get(*args))
    with either.socket() as connection:
        connection.sendall(request_for_a_large_file(either) * 50)
        wait_for(lambda: read and all(stream.closed() for stream in list(either.server._streams)))
    assert len(read) == 1


def test_running_out_of_descriptors_passes(client, monkeypatch):
    refusals, accept = [errno.EMFILE] * 2, socket.socket.accept

    def accept_or_refuse(listener):
        if refusals:
            raise OSError(refusals.pop(), "Too many open files")
        return accept(listener)

    monkeypatch.setattr(socket.socket, "accept", accept_or_refuse)
    assert (client.get("/healthz").status, refusals) == (200, [])


def test_garbage_and_the_wrong_protocol_log_nothing_and_harm_nothing(either, caplog):
    for garbage in (
        b"\x16\x03\x01\x00\x05hello\r\n\r\n",
        b"GET / HTTP/1.0\r\n\r\n",
        b"\r\n\r\n\0\xff x\r\n\r\n",
    ):
        with either.socket(handshake=False) as connection:
            connection.sendall(garbage)
            assert b" 200 " not in read_to_end(connection)
    assert either.get("/healthz").status == 200
    assert caplog.text == ""


def test_a_stuck_disk_does_not_stop_health_or_metrics(client, monkeypatch):
    entered, disk = threading.Semaphore(0), threading.Event()
    page = StoreReader.page
    monkeypatch.setattr(
        StoreReader, "page", lambda *args: entered.release() or (disk.wait(120) and page(*args))
    )
    statuses = []
    readers = [
        threading.Thread(target=lambda: statuses.append(client.get("/api/v1/incidents").status))
        for _ in range(6)
    ]
    for reader in readers:
        reader.start()
    assert [entered.acquire(timeout=60) for _ in range(2)] == [True, True]
    assert [client.get(path).status for path in ("/healthz", "/metrics")] == [200, 200]
    disk.set()
    for reader in readers:
        reader.join()
    assert statuses == [200] * 6


def test_health_and_metrics_open_no_file(client):
    opened, listening = [], [True]
    sys.addaudithook(
        lambda event, args: (
            listening
            and event in ("open", "import")
            and threading.current_thread().name == "http"
            and opened.append(args[0])
        )
    )
    statuses = [client.get(path).status for path in ("/healthz", "/metrics")]
    listening.clear()
    assert (statuses, opened) == ([200, 200], [])
