"""The page that ranks root modules, and the page of past runs."""

from collections.abc import Container, Mapping
from urllib.parse import urlencode

from tfcoroner.model.past_run import OUTCOMES, RootModule
from tfcoroner.outlets.reports.pages import render_page
from tfcoroner.outlets.reports.run_chart import run_chart
from tfcoroner.outlets.text import history_tables
from tfcoroner.store.history.query import Ranking, RunPage

LITTLE_HEADROOM = 0.15


def render_capacity(
    ranking: Ranking, typed: Mapping[str, str], offset: int, per_page: int, kept: Container[str] = ()
) -> str:
    """`kept` has the IDs of the incidents that can still be opened."""

    def page_at(start: int) -> str:
        return _url("/capacity", {**typed, "offset": str(start)})

    pairs = zip(ranking.root_modules, ranking.series, strict=True)
    return render_page(
        "capacity.html",
        ranking=ranking,
        rows=[(module, run_chart(module, series)) for module, series in pairs],
        typed=typed,
        offset=offset,
        page_number=-(-offset // per_page) + 1,
        page_count=-(-offset // per_page) - (offset - ranking.total) // per_page,
        previous_url=page_at(max(0, min(offset, ranking.total) - per_page)) if offset else None,
        next_url=page_at(offset + per_page) if offset + per_page < ranking.total else None,
        figures=history_tables,
        little_headroom=LITTLE_HEADROOM,
        kept=kept,
        runs_url=_runs_url,
    )


def render_runs(
    page: RunPage, typed: Mapping[str, str], kept: Container[str] = (), error: str | None = None
) -> str:
    """`typed` has the filters, the limit and the cursor, as they were given."""
    return render_page(
        "runs.html",
        page=page,
        typed=typed,
        error=error,
        kept=kept,
        outcomes=OUTCOMES,
        newest_url=_url("/runs", {**typed, "cursor": None}) if "cursor" in typed else None,
        older_url=page.next and _url("/runs", {**typed, "cursor": page.next}),
        runs_url=_runs_url,
    )


def _runs_url(module: RootModule, **filters: str | None) -> str:
    return _url("/runs", {**module._asdict(), **filters, "exact": "1"})


def _url(path: str, parameters: Mapping[str, str | None]) -> str:
    query = urlencode({name: value for name, value in parameters.items() if value})
    return f"{path}?{query}" if query else path
