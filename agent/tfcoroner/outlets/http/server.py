"""Runs Tornado on a thread of its own, so that neither slow clients nor a slow disk stop a scrape."""

import asyncio
import logging
import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress

from tornado.httpserver import HTTPServer
from tornado.iostream import IOStream, SSLIOStream

from tfcoroner.outlets.http.front import FrontRouter
from tfcoroner.outlets.http.listener import listen, tls_context
from tfcoroner.outlets.http.site import Site, View
from tfcoroner.outlets.metrics import Metrics
from tfcoroner.settings import Settings

MAX_CONNECTIONS = 256
MAX_HEADER_BYTES = 16 << 10
MAX_BODY_BYTES = 4 << 10
REQUEST_SECONDS = 10.0
"""From a connection, or the end of its last answer, to the end of a request's headers. TLS is within it."""


class HttpServer:
    """`healthy` is called on the server's thread, and must not block. `more_routes` answer on a worker's."""

    def __init__(
        self,
        settings: Settings,
        metrics: Metrics,
        healthy: Callable[[], bool],
        more_routes: Mapping[str, View] = {},
    ) -> None:
        self._tls = tls_context(settings)
        self._site = Site(settings, self._note_use)
        self.tokens = self._site.tokens
        self._router = FrontRouter(self._site, metrics, healthy, more_routes)
        self._listener = listen(settings.listen)
        self._listener.setblocking(False)
        host, port = self._listener.getsockname()[:2]
        self.address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        self.url = f"{'https' if self._tls else 'http'}://{self.address}"
        self._streams: dict[IOStream, None] = {}
        """The connections, from the one that has gone longest without a request."""
        self._started = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), name="http", daemon=True)
        # It tells of each client that hangs up or speaks another protocol, so anyone could flood the log.
        logging.getLogger("tornado.general").disabled = True

    def start(self) -> None:
        self._thread.start()
        self._started.wait()

    def stop(self) -> None:
        if self._thread.is_alive():
            self._accepting.get_loop().call_soon_threadsafe(self._accepting.cancel)
            self._thread.join(5)
        self._site.workers.shutdown(wait=False, cancel_futures=True)
        self._listener.close()

    async def _serve(self) -> None:
        server = HTTPServer(
            self._router,
            max_header_size=MAX_HEADER_BYTES,
            max_body_size=MAX_BODY_BYTES,
            idle_connection_timeout=REQUEST_SECONDS,
            body_timeout=REQUEST_SECONDS,
        )
        self._accepting = asyncio.create_task(self._accept(server))
        self._started.set()
        with suppress(asyncio.CancelledError):
            await self._accepting
        await server.close_all_connections()

    async def _accept(self, server: HTTPServer) -> None:
        """Tornado's own listener has no limit on connections, and spins when descriptors run out."""
        while True:
            try:
                connection, address = await asyncio.get_running_loop().sock_accept(self._listener)
            except OSError:
                await asyncio.sleep(0.2)
                continue
            try:
                stream = self._stream(connection)
            except OSError:
                connection.close()
                continue
            self._make_room_for(stream)
            server.handle_stream(stream, address)
            # A flood of connections must leave turns for those that are already here.
            await asyncio.sleep(0)

    def _stream(self, connection: socket.socket) -> IOStream:
        most_unread = 4 * MAX_HEADER_BYTES
        if self._tls is None:
            return IOStream(connection, max_buffer_size=most_unread)
        secure = self._tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
        return SSLIOStream(secure, max_buffer_size=most_unread)

    def _make_room_for(self, stream: IOStream) -> None:
        """Refusing newcomers instead would let idle connections lock everyone out."""
        self._streams = {each: None for each in (*self._streams, stream) if not each.closed()}
        if len(self._streams) > MAX_CONNECTIONS:
            next(iter(self._streams)).close()

    def _note_use(self, stream: IOStream) -> None:
        self._streams[stream] = self._streams.pop(stream, None)
