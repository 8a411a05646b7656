"""Answers about past runs and capacity, for programs and for people."""

from typing import TYPE_CHECKING

from tfcoroner.errors import UserError
from tfcoroner.outlets.http.request import Request
from tfcoroner.store.query import MAX_LIMIT

if TYPE_CHECKING:
    from tfcoroner.store.history.reader import HistoryReader

MODULES_A_PAGE = 20


def runs_json(request: Request) -> None:
    from tfcoroner.store.history.query import RUN_FILTERS, RunFilters, parse_cursor

    request.refuse_parameters_but((*RUN_FILTERS, "cursor", "limit"))
    filters, after = RunFilters.parse(request.query), parse_cursor(request.query.get("cursor"))
    request.send_json(_reader(request).page(filters, after, request.limit()).public())


def capacity_json(request: Request) -> None:
    from tfcoroner.store.history.query import MODULE_FILTERS, RunFilters

    request.refuse_parameters_but((*MODULE_FILTERS, "offset", "limit"))
    limit = request.limit() if "limit" in request.query else MAX_LIMIT
    request.send_json(
        _reader(request).ranking(RunFilters.parse(request.query), _offset(request), limit).public()
    )


def capacity_page(request: Request) -> None:
    from tfcoroner.outlets.reports.capacity import render_capacity
    from tfcoroner.store.history.query import MODULE_FILTERS, RunFilters

    typed = {name: request.query[name] for name in MODULE_FILTERS if request.query.get(name)}
    offset = _offset(request)
    ranking = _reader(request).ranking(RunFilters.parse(typed), offset, MODULES_A_PAGE, with_points=True)
    request.send_html(render_capacity(ranking, typed, offset, MODULES_A_PAGE))


def _offset(request: Request) -> int:
    offset = request.query.get("offset", "").strip() or "0"
    if not (offset.isascii() and offset.isdigit() and len(offset) < 10):
        raise UserError("`offset` must be a number: how many root modules to pass over.")
    return int(offset)


def _reader(request: Request) -> "HistoryReader":
    from tfcoroner.store.history.reader import HistoryReader

    return HistoryReader(request.site.settings.state_path)
