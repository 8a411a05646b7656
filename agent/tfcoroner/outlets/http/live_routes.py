"""Answers about the runs that are still going, which only a daemon can give."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from tfcoroner.model.live_run import LiveSummary
from tfcoroner.outlets.http.site import BusyError, View

if TYPE_CHECKING:
    from tfcoroner.outlets.http.request import HttpRequest


def live_routes(live_runs: Callable[[], list[LiveSummary]]) -> dict[str, View]:
    def as_json(request: "HttpRequest") -> None:
        request.send_json({"runs": live_runs()})

    def page(request: "HttpRequest") -> None:
        from tfcoroner.outlets.reports import render_live

        request.send_html(render_live(live_runs()))

    def home_page(request: "HttpRequest") -> None:
        from tfcoroner.outlets.http import incidents

        stalled = 0
        # The stored incidents can be listed even when the watcher is too busy to answer.
        with suppress(BusyError):
            stalled = sum(run.stalled for run in live_runs())
        incidents.list_page(request, stalled_runs=stalled)

    return {"/api/v1/live": as_json, "/live": page, "/": home_page, "/incidents": home_page}
