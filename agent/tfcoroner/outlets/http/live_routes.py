"""Answers about the runs that are still going, which only a daemon can give."""

from collections.abc import Callable

from tfcoroner.model.live_run import LiveSummary
from tfcoroner.outlets.http.request import Request, View


def live_routes(live_runs: Callable[[], list[LiveSummary]]) -> dict[str, View]:
    def as_json(request: Request) -> None:
        request.send_json({"runs": live_runs()})

    def page(request: Request) -> None:
        from tfcoroner.outlets.reports import render_page
        from tfcoroner.outlets.text import live_runs as live

        request.send_html(render_page("live.html", runs=live_runs(), live=live))

    return {"/api/v1/live": as_json, "/live": page}
