"""Answers the two routes that need no token, and passes every other request to the web application.

Most daemons are only ever scraped. They never load that application, and a scrape costs them less without it.
"""

import asyncio
import time
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from http.client import responses
from typing import Any, cast

from tornado.http1connection import HTTP1Connection
from tornado.httputil import (
    HTTPHeaders,
    HTTPMessageDelegate,
    HTTPServerRequest,
    ResponseStartLine,
    format_timestamp,
)
from tornado.routing import Router

from tfcoroner.outlets.http.site import COMMON_HEADERS, RESPONSE_SECONDS, Site, View
from tfcoroner.outlets.metrics import CONTENT_TYPE, Metrics

_TEXT = "text/plain; charset=utf-8"

_OpenView = Callable[[], tuple[int, str, bytes]]
"""It returns a status, a content type and a body. It runs on the server's thread, so it must not block."""


class FrontRouter(Router):
    def __init__(
        self, site: Site, metrics: Metrics, healthy: Callable[[], bool], more_routes: Mapping[str, View]
    ) -> None:
        self._site, self._more_routes = site, more_routes
        self._open_views: dict[str, _OpenView] = {
            "/metrics": lambda: (200, CONTENT_TYPE, metrics.exposition()),
            "/healthz": lambda: (200, _TEXT, b"ok\n") if healthy() else (503, _TEXT, b"stalled\n"),
        }

    def find_handler(self, request: HTTPServerRequest, **options: Any) -> HTTPMessageDelegate | None:
        if request.method in ("GET", "HEAD") and (view := self._open_views.get(request.path)):
            return _OpenAnswer(self._site, request, view)
        return self._application.find_handler(request, **options)

    @cached_property
    def _application(self) -> Router:
        from tfcoroner.outlets.http.routes import application

        return application(self._site, self._more_routes)


class _OpenAnswer(HTTPMessageDelegate):
    def __init__(self, site: Site, request: HTTPServerRequest, view: _OpenView) -> None:
        self._site, self._request, self._view = site, request, view

    def finish(self) -> None:
        connection = cast(HTTP1Connection, self._request.connection)
        if connection.stream.closed():
            # Tornado still hands on the pipelined requests that it had read.
            connection.close()
            return
        self._site.note_use(connection.stream)
        status, content_type, body = self._view()
        headers = HTTPHeaders(COMMON_HEADERS)
        headers["Content-Type"], headers["Content-Length"] = content_type, str(len(body))
        headers["Date"] = format_timestamp(time.time())
        start = ResponseStartLine("", status, responses[status])
        sent = connection.write_headers(start, headers, b"" if self._request.method == "HEAD" else body)
        connection.finish()
        timer = asyncio.get_running_loop().call_later(RESPONSE_SECONDS, connection.close)
        sent.add_done_callback(partial(_call_off, timer))


def _call_off(timer: asyncio.TimerHandle, sent: "asyncio.Future[None]") -> None:
    timer.cancel()
    # Taken, so that a client which hangs up is not logged.
    sent.exception()
