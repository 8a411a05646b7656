"""Answers about incidents, for programs and for people."""

from tfcoroner.errors import UserError
from tfcoroner.outlets.http.messages import (
    NotFoundError,
    Request,
    Response,
    html_response,
    json_response,
    text_response,
)
from tfcoroner.store.query import FILTER_NAMES, Filters, Position


def list_json(request: Request) -> Response:
    request.refuse_parameters_but((*FILTER_NAMES, "cursor", "limit"))
    page = request.reader.page(Filters.parse(request.query), request.query.get("cursor"), request.limit())
    return json_response(page.public())


def one_json(request: Request) -> Response:
    return json_response(request.reader.get(request.parts["id"]))


def recovery_json(request: Request) -> Response:
    from tfcoroner.outlets.text.recovery import stored_recovery

    return json_response(stored_recovery(*request.reader.get_with_attachments(request.parts["id"])))


def bundle(request: Request) -> Response:
    from tfcoroner.outlets.bundle.archive import bundle_bytes

    incident, attachments = request.reader.get_with_attachments(request.parts["id"])
    download = ("Content-Disposition", f'attachment; filename="{incident.id}.tar.gz"')
    return Response(200, "application/gzip", bundle_bytes(incident, attachments), (download,))


def list_page(request: Request) -> Response:
    from tfcoroner.outlets.reports import render_index
    from tfcoroner.outlets.reports.listing import Listing

    reader, cursor = request.reader, request.query.get("cursor")
    typed = {name: request.query[name] for name in FILTER_NAMES if name in request.query}
    try:
        filters, limit = Filters.parse(typed), request.limit()
        if "limit" in request.query:
            typed["limit"] = str(limit)
        if cursor:
            Position.from_cursor(cursor)
    except UserError as error:
        return html_response(render_index(Listing(typed=typed, error=str(error))), 400)
    listing = Listing(typed=typed, page=reader.page(filters, cursor, limit))
    listing.page.incidents = reader.recounted(listing.page.incidents)
    if cursor:
        listing.is_first_page = False
        listing.previous_cursor = reader.cursor_before(filters, cursor, limit)
    elif not listing.page.incidents:
        listing.choices = reader.choices()
    return html_response(render_index(listing))


def page(request: Request) -> Response:
    from tfcoroner.outlets.reports import render_html

    stored, attachments = request.reader.get_with_attachments(request.parts["id"])
    (incident,) = request.reader.recounted([stored])
    return html_response(render_html(incident, attachments, served=True))


def markdown(request: Request) -> Response:
    from tfcoroner.outlets.reports import render_markdown

    stored, attachments = request.reader.get_with_attachments(request.parts["id"])
    (incident,) = request.reader.recounted([stored])
    return text_response(render_markdown(incident, attachments).encode())


def file(request: Request) -> Response:
    """One of the incident's files, by its path in the bundle."""
    from tfcoroner.outlets.imports import with_imports

    path = request.parts.get("file") or f"logs/{request.parts['log']}"
    for attachment in with_imports(*request.reader.get_with_attachments(request.parts["id"])):
        if attachment.path == path and not attachment.damaged:
            return text_response(attachment.content)
    raise NotFoundError("The incident has no such file, or its stored copy is damaged.")
