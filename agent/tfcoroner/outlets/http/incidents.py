"""Answers about incidents, for programs and for people."""

from tfcoroner.errors import UserError
from tfcoroner.outlets.http.request import HttpRequest
from tfcoroner.outlets.http.site import NotFoundError
from tfcoroner.store.query import FILTER_NAMES, Filters, Position


def list_json(request: HttpRequest) -> None:
    request.refuse_parameters_but((*FILTER_NAMES, "cursor", "limit"))
    page = request.site.reader.page(
        Filters.parse(request.query), request.query.get("cursor"), request.limit()
    )
    request.send_json(page.public())


def one_json(request: HttpRequest, incident_id: str) -> None:
    request.send_json(request.site.reader.get(incident_id))


def recovery_json(request: HttpRequest, incident_id: str) -> None:
    from tfcoroner.outlets.text.recovery import stored_recovery

    request.send_json(stored_recovery(*request.site.reader.get_with_attachments(incident_id)))


def bundle(request: HttpRequest, incident_id: str) -> None:
    from tfcoroner.outlets.bundle.archive import bundle_bytes

    incident, attachments = request.site.reader.get_with_attachments(incident_id)
    request.set_header("Content-Disposition", f'attachment; filename="{incident.id}.tar.gz"')
    request.send("application/gzip", bundle_bytes(incident, attachments))


def list_page(request: HttpRequest, stalled_runs: int = 0) -> None:
    from tfcoroner.outlets.reports import render_index
    from tfcoroner.outlets.reports.listing import Listing

    reader, cursor = request.site.reader, request.query.get("cursor")
    typed = {name: request.query[name] for name in FILTER_NAMES if name in request.query}
    try:
        filters, limit = Filters.parse(typed), request.limit()
        if "limit" in request.query:
            typed["limit"] = str(limit)
        if cursor:
            Position.from_cursor(cursor)
    except UserError as error:
        request.send_html(render_index(Listing(typed=typed, error=str(error))), 400)
        return
    listing = Listing(typed=typed, page=reader.page(filters, cursor, limit), stalled_runs=stalled_runs)
    listing.page.incidents = reader.recounted(listing.page.incidents)
    if cursor:
        listing.is_first_page = False
        listing.previous_cursor = reader.cursor_before(filters, cursor, limit)
    elif not listing.page.incidents:
        listing.choices = reader.choices()
    request.send_html(render_index(listing))


def page(request: HttpRequest, incident_id: str) -> None:
    from tfcoroner.outlets.reports import render_html

    stored, attachments = request.site.reader.get_with_attachments(incident_id)
    (incident,) = request.site.reader.recounted([stored])
    request.send_html(render_html(incident, attachments, served=True))


def markdown(request: HttpRequest, incident_id: str) -> None:
    from tfcoroner.outlets.reports import render_markdown

    stored, attachments = request.site.reader.get_with_attachments(incident_id)
    (incident,) = request.site.reader.recounted([stored])
    request.send_text(render_markdown(incident, attachments, is_recounted=True).encode())


def file(request: HttpRequest, incident_id: str, path: str) -> None:
    """One of the incident's files, by its path in the bundle."""
    from tfcoroner.outlets.imports import with_imports

    for attachment in with_imports(*request.site.reader.get_with_attachments(incident_id)):
        if attachment.path == path and not attachment.damaged:
            request.send_text(attachment.content)
            return
    raise NotFoundError("The incident has no such file, or its stored copy is damaged.")
