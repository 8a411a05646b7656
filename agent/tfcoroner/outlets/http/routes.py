"""Says which view answers each address. The addresses are public and never change."""

from collections.abc import Mapping

from tornado.web import Application, url

from tfcoroner.outlets.http import history, incidents, summary
from tfcoroner.outlets.http.request import HttpRequest
from tfcoroner.outlets.http.site import NotFoundError, Site, View

ROUTES: dict[str, View] = {
    "/": incidents.list_page,
    "/incidents": incidents.list_page,
    "/incidents/([^/]+)": incidents.page,
    r"/incidents/([^/]+)/report\.md": incidents.markdown,
    "/incidents/([^/]+)/bundle": incidents.bundle,
    "/incidents/([^/]+)/((?:logs/)?[^/]+)": incidents.file,
    "/api/v1/incidents": incidents.list_json,
    "/api/v1/incidents/([^/]+)": incidents.one_json,
    "/api/v1/incidents/([^/]+)/bundle": incidents.bundle,
    "/api/v1/incidents/([^/]+)/recovery": incidents.recovery_json,
    "/capacity": history.capacity_page,
    "/api/v1/capacity": history.capacity_json,
    "/runs": history.runs_page,
    "/api/v1/runs": history.runs_json,
    "/summary": summary.summary_page,
    "/api/v1/summary": summary.summary_json,
}
"""These need the token. The first that matches answers. A view imports what is heavy when it is called."""


def application(site: Site, more_routes: Mapping[str, View]) -> Application:
    return Application(
        [
            url(f"/?{pattern}/?", HttpRequest, {"site": site, "view": view})
            for pattern, view in {**ROUTES, **more_routes}.items()
        ],
        default_handler_class=HttpRequest,
        default_handler_args={"site": site, "view": _not_found},
        log_function=lambda _: None,
    )


def _not_found(request: HttpRequest) -> None:
    if request.is_api:
        raise NotFoundError("There is no such route. The incidents are at /api/v1/incidents.")
    raise NotFoundError("There is no page at this address.")
