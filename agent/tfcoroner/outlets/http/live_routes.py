"""Answers about the runs that are still going, which only a daemon can give."""

from collections.abc import Callable

from tfcoroner.model.live_run import LiveSummary
from tfcoroner.outlets.http.messages import Handler, Request, Response, html_response, json_response


def live_routes(live_runs: Callable[[], list[LiveSummary]]) -> dict[str, Handler]:
    def as_json(request: Request) -> Response:
        return json_response({"runs": live_runs()})

    def page(request: Request) -> Response:
        from tfcoroner.outlets.reports import render_page
        from tfcoroner.outlets.text import live_runs as live

        return html_response(render_page("live.html", runs=live_runs(), live=live))

    return {"/api/v1/live": as_json, "/live": page}
