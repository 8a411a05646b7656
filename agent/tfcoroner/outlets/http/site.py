"""What all requests share. It does not load Tornado's web framework, which an idle daemon does without."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from tornado.iostream import IOStream

from tfcoroner.errors import UserError
from tfcoroner.outlets.http.tokens import Tokens
from tfcoroner.settings import Settings
from tfcoroner.store.reader import StoreReader

WORKERS = 2
RESPONSE_SECONDS = 120.0
"""The client has this long to take the whole answer."""
COMMON_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "X-Frame-Options": "DENY",
}

View = Callable[..., None]
"""It takes the `Request` and the groups of its route's pattern, and calls one of the `send_` methods.

A UserError that it raises is answered with 400, so the message must name no path on the server.
"""


class NotFoundError(UserError):
    """It is answered with 404."""


class BusyError(UserError):
    """It is answered with 503."""


class Site:
    def __init__(self, settings: Settings, note_use: Callable[[IOStream], None]) -> None:
        self.settings, self.note_use = settings, note_use
        self.tokens = Tokens(settings)
        self.reader = StoreReader(settings.state_path)
        self.workers = ThreadPoolExecutor(WORKERS, "http-worker")
        self.waiting = 0
