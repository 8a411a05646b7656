"""Answers about past runs and capacity, for programs and for people."""

from typing import TYPE_CHECKING

from tfcoroner.errors import UserError
from tfcoroner.outlets.http.request import HttpRequest
from tfcoroner.store.query import MAX_LIMIT

if TYPE_CHECKING:
    from tfcoroner.store.history.reader import HistoryReader

MODULES_A_PAGE = 20


def runs_json(request: HttpRequest) -> None:
    from tfcoroner.store.history.query import RUN_FILTERS, RunFilters, parse_cursor

    request.refuse_parameters_but((*RUN_FILTERS, "cursor", "limit"))
    filters, after = RunFilters.parse(request.query), parse_cursor(request.query.get("cursor"))
    request.send_json(_reader(request).page(filters, after, request.limit()).public())


def capacity_json(request: HttpRequest) -> None:
    from tfcoroner.store.history.query import MODULE_FILTERS, RunFilters

    request.refuse_parameters_but((*MODULE_FILTERS, "offset", "limit"))
    limit = request.limit() if "limit" in request.query else MAX_LIMIT
    request.send_json(
        _reader(request).ranking(RunFilters.parse(request.query), _offset(request), limit).public()
    )


def runs_page(request: HttpRequest) -> None:
    from tfcoroner.outlets.reports.history_pages import render_runs
    from tfcoroner.store.history.query import RUN_FILTERS, RunFilters, RunPage, parse_cursor

    typed = _typed(request, *RUN_FILTERS, "exact", "limit", "cursor")
    try:
        filters = RunFilters.parse(typed, by_part="exact" not in typed)
        after, limit = parse_cursor(typed.get("cursor")), request.limit()
    except UserError as error:
        request.send_html(render_runs(RunPage(), typed, error=str(error)), 400)
        return
    page = _reader(request).page(filters, after, limit)
    request.send_html(render_runs(page, typed, request.site.reader.kept(run.incident for run in page.runs)))


def capacity_page(request: HttpRequest) -> None:
    from tfcoroner.outlets.reports.history_pages import render_capacity
    from tfcoroner.store.history.query import MODULE_FILTERS, RunFilters

    typed, offset = _typed(request, *MODULE_FILTERS), _offset(request)
    filters = RunFilters.parse(typed, by_part=True)
    ranking = _reader(request).ranking(filters, offset, MODULES_A_PAGE, with_series=True)
    named = [module.last_oom_incident for module in ranking.root_modules]
    named += (death.incident for series in ranking.series for death in series.deaths)
    request.send_html(
        render_capacity(ranking, typed, offset, MODULES_A_PAGE, request.site.reader.kept(named))
    )


def _typed(request: HttpRequest, *names: str) -> dict[str, str]:
    return {name: request.query[name] for name in names if name in request.query}


def _offset(request: HttpRequest) -> int:
    offset = request.query.get("offset", "").strip() or "0"
    if not (offset.isascii() and offset.isdigit() and len(offset) < 10):
        raise UserError("`offset` must be a number: how many root modules to pass over.")
    return int(offset)


def _reader(request: HttpRequest) -> "HistoryReader":
    from tfcoroner.store.history.reader import HistoryReader

    return HistoryReader(request.site.settings.state_path)
