"""Single requests through urllib3, whose failures are put in words that are safe to log."""

import logging
import socket
import ssl
import threading
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple
from urllib.parse import unquote_to_bytes

import urllib3
from urllib3 import exceptions
from urllib3.util import Url, make_headers, parse_url

from tfcoroner.outlets.delivery.failure import DeliveryError

# Its warnings quote the URL, which can be a secret.
logging.getLogger("urllib3").setLevel(logging.CRITICAL)


class PostResult(NamedTuple):
    status: int
    retry_after: float


def post(address: str, body: bytes, headers: Mapping[str, str], *, seconds: float) -> PostResult:
    """Follows no redirect, tries once, and never reads the reply's body."""
    try:
        url = parse_url(address)
        with _manager(url).connection_from_url(address) as pool, _cut_off_after(seconds, pool):
            response = pool.urlopen(
                "POST",
                url.request_uri,
                body,
                {**headers, **make_headers(basic_auth=_login(url))},
                retries=False,
                redirect=False,
                timeout=seconds,
                preload_content=False,
            )
            response.close()
    except (OSError, exceptions.HTTPError) as error:
        raise DeliveryError(gist(error, seconds)) from None
    try:
        return PostResult(response.status, urllib3.Retry().get_retry_after(response) or 0)
    except (exceptions.InvalidHeader, ValueError, OverflowError):
        return PostResult(response.status, 0)


def server_time(address: str, *, seconds: float) -> float:
    """Returns the time in the `Date` header of a server's answer to a GET."""
    from email.utils import parsedate_to_datetime

    try:
        with _manager(parse_url(address)) as manager:
            response = manager.request("GET", address, retries=False, timeout=seconds, preload_content=False)
            response.close()
        return parsedate_to_datetime(response.headers.get("Date", "")).timestamp()
    except (OSError, ValueError, exceptions.HTTPError) as error:
        raise DeliveryError(gist(error, seconds)) from None


def _manager(url: Url) -> urllib3.PoolManager:
    # Only TLS goes by a proxy, which so sees neither the path nor the signature.
    named = urllib.request.getproxies().get("https") if url.scheme == "https" else None
    if not named or urllib.request.proxy_bypass(url.host or ""):
        return urllib3.PoolManager()
    proxy = parse_url(named if "://" in named else f"http://{named}")
    return urllib3.ProxyManager(proxy.url, proxy_headers=make_headers(proxy_basic_auth=_login(proxy)))


def _login(url: Url) -> str | None:
    if url.auth is None:
        return None
    # urllib3 encodes it as Latin-1, which gives these bytes back.
    return unquote_to_bytes(url.auth if ":" in url.auth else f"{url.auth}:").decode("latin-1")


@contextmanager
def _cut_off_after(seconds: float, pool: urllib3.HTTPConnectionPool) -> Iterator[None]:
    """urllib3's time-out starts again with each byte, so a trickle would never reach it."""
    connections: list[Any] = []
    done, late = threading.Event(), threading.Event()
    connection_class = pool.ConnectionCls

    def connect(**options: Any) -> Any:
        connections.append(connection_class(**options))
        return connections[-1]

    def watch() -> None:
        while not done.wait(0.1 if late.is_set() else seconds):
            late.set()
            for open_socket in filter(None, (connection.sock for connection in connections)):
                # By its descriptor, since the TLS state belongs to the thread that is reading.
                with (
                    suppress(OSError, ValueError),
                    socket.socket(fileno=socket.dup(open_socket.fileno())) as twin,
                ):
                    twin.shutdown(socket.SHUT_RDWR)

    pool.ConnectionCls = connect  # type: ignore[assignment]
    threading.Thread(target=watch, name="webhook-deadline", daemon=True).start()
    try:
        yield
    finally:
        done.set()
        if late.is_set():
            raise TimeoutError


def gist(error: BaseException, seconds: float) -> str:
    """Says why a request failed, without quoting its address."""
    first = error
    while not isinstance(first, OSError) and (cause := first.__cause__ or first.__context__):
        first = cause
    if isinstance(first, TimeoutError):
        return f"It gave no answer within {seconds:g} s."
    if isinstance(first, ssl.SSLCertVerificationError):
        return "Its certificate is not trusted for that name. SSL_CERT_FILE can add a CA."
    if isinstance(error, exceptions.LocationValueError | exceptions.ProxySchemeUnknown):
        return "Its URL, or HTTPS_PROXY, is not a valid http:// or https:// address."
    if isinstance(error, exceptions.ProxyError) or "Tunnel connection failed" in str(first):
        return "The proxy cannot be reached, or refused. Check HTTPS_PROXY."
    return f"It cannot be reached: {getattr(first, 'strerror', None) or 'the reply was not HTTP'}."
