"""The handler behind every route that needs the token. It runs the view, and words each failure."""

import asyncio
import logging
from collections.abc import Collection
from functools import cached_property
from typing import Any, cast
from urllib.parse import parse_qsl

import msgspec
from tornado.http1connection import HTTP1Connection
from tornado.iostream import StreamClosedError
from tornado.web import HTTPError, RequestHandler

from tfcoroner.errors import UserError
from tfcoroner.outlets.http.site import COMMON_HEADERS, RESPONSE_SECONDS, BusyError, NotFoundError, Site, View
from tfcoroner.store.query import DEFAULT_LIMIT, MAX_LIMIT, AmbiguousIdError, NoSuchIncidentError
from tfcoroner.store.reader import DamagedIncidentError, UnreadableError

MAX_WAITING = 256
_TITLES = {
    400: "That cannot be shown",
    401: "Sign in",
    404: "Not found",
    500: "That cannot be read",
    503: "Busy",
}
_log = logging.getLogger(__name__)


class HttpRequest(RequestHandler):
    """A view runs on a worker's thread. It only fills the buffer, which the loop sends afterwards."""

    SUPPORTED_METHODS = ("GET", "HEAD")

    def initialize(self, site: Site, view: View) -> None:
        self.site, self._view = site, view
        self._connection = cast(HTTP1Connection, self.request.connection)

    @cached_property
    def query(self) -> dict[str, str]:
        """Each parameter's last value. An empty one, as a form sends, counts as absent."""
        return dict(parse_qsl(self.request.query))

    @property
    def is_api(self) -> bool:
        return self.request.path.startswith("/api/")

    def refuse_parameters_but(self, known: Collection[str]) -> None:
        """In the API, a misspelt filter must not widen the answer. Pages ignore such parameters."""
        if unknown := self.query.keys() - set(known):
            raise UserError(f"There is no parameter {min(unknown)!r}. Use one of: {', '.join(known)}.")

    def limit(self) -> int:
        limit = self.query.get("limit", str(DEFAULT_LIMIT)).strip()
        if not (limit.isascii() and limit.isdigit() and len(limit) < 20 and int(limit) > 0):
            raise UserError(f"`limit` must be a number from 1 to {MAX_LIMIT}.")
        return min(int(limit), MAX_LIMIT)

    def send(self, content_type: str, body: bytes, status: int = 200) -> None:
        self.set_status(status)
        self.set_header("Content-Type", content_type)
        self.write(body)

    def send_json(self, value: object, status: int = 200) -> None:
        self.send("application/json", msgspec.json.encode(value) + b"\n", status)

    def send_text(self, text: bytes, status: int = 200) -> None:
        self.send("text/plain; charset=utf-8", text, status)

    def send_html(self, page: str, status: int = 200) -> None:
        from tfcoroner.outlets.reports import CONTENT_SECURITY_POLICY

        self.set_header("Content-Security-Policy", CONTENT_SECURITY_POLICY)
        self.send("text/html; charset=utf-8", page.encode(), status)

    async def get(self, *parts: str) -> None:
        site = self.site
        if self._connection.stream.closed():
            # Tornado still hands on the pipelined requests that it had read.
            self._connection.close()
            return
        site.note_use(self._connection.stream)
        if site.waiting >= MAX_WAITING:
            self.send_text(b"Too many requests are waiting for the disk.\n", 503)
        else:
            site.waiting += 1
            try:
                await asyncio.get_running_loop().run_in_executor(site.workers, self._answer, parts)
            finally:
                site.waiting -= 1
        self.finish()

    head = get

    def finish(self, chunk: Any = None) -> "asyncio.Future[None]":
        sent = super().finish(chunk)
        timer = asyncio.get_running_loop().call_later(RESPONSE_SECONDS, self._connection.close)
        sent.add_done_callback(lambda _: timer.cancel())
        return sent

    def set_default_headers(self) -> None:
        self.clear_header("Server")
        for name, value in COMMON_HEADERS.items():
            self.set_header(name, value)

    def compute_etag(self) -> None:
        """Nothing is cached."""

    def decode_argument(self, value: bytes, name: str | None = None) -> str:
        return value.decode(errors="replace")

    def write_error(self, status_code: int, **_: Any) -> None:
        if status_code == 405:
            self.set_header("Allow", "GET, HEAD")
            self.send_json({"error": "Only GET and HEAD are served."}, 405)
        elif status_code == 500:
            self.send_text(b"tfcoroner met a fault of its own. Its log has the details.\n", 500)
        else:
            self.send_json({"error": "The request is malformed."}, status_code)

    def log_exception(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        """Tornado's own would log the request's address, and let any client fill the log."""
        if not isinstance(error, HTTPError | StreamClosedError):
            _log.error("Internal fault while answering a request.", exc_info=error)

    def _answer(self, parts: tuple[str, ...]) -> None:
        if not self.site.tokens.accept(self.request.headers.get("Authorization", "")):
            self._ask_for_the_token()
            return
        try:
            self._view(self, *parts)
        except UserError as error:
            self._send_failure(*_explained(error))

    def _ask_for_the_token(self) -> None:
        self.set_header("WWW-Authenticate", 'Basic realm="tfcoroner", charset="UTF-8"')
        for_programs = "Send the token as a Bearer token, or as the password of Basic authentication."
        for_people = (
            "The password is tfcoroner's token, which whoever runs this machine has. Any user name will do."
        )
        self._send_failure(401, for_programs if self.is_api else for_people)

    def _send_failure(self, status: int, message: str) -> None:
        message = message.encode(errors="replace").decode()
        if self.is_api:
            self.send_json({"error": message}, status)
            return
        from tfcoroner.outlets.reports import render_page
        from tfcoroner.outlets.reports.listing import Link

        # An empty address is the page's own, for which the browser asks again.
        back = Link("Try again", "") if status == 401 else Link("Back to the incidents", "/")
        self.send_html(render_page("error.html", title=_TITLES[status], message=message, back=back), status)


def _explained(error: UserError) -> tuple[int, str]:
    """The store's own messages are for the command line, and name paths on the server."""
    match error:
        case DamagedIncidentError():
            return 500, f"{error.without_path}."
        case UnreadableError():
            _log.warning("%s", error)
            return 500, "The store cannot be read. On the runner, `tfcoroner doctor` says why."
        case NoSuchIncidentError():
            return (
                404,
                "There is no incident with that ID. It may be mistyped, or too old to be kept.",
            )
        case NotFoundError() | AmbiguousIdError():
            return 404, str(error)
        case BusyError():
            return 503, str(error)
        case _:
            return 400, str(error)
