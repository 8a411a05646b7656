"""Answers what killed this machine's jobs, for programs and for people."""

from tfcoroner.errors import UserError
from tfcoroner.outlets.http.request import HttpRequest


def summary_json(request: HttpRequest) -> None:
    from tfcoroner.store.summary import SUMMARY_FILTERS, local_summary, summary_filters

    request.refuse_parameters_but(SUMMARY_FILTERS)
    request.send_json(local_summary(request.site.settings.state_path, summary_filters(request.query)))


def summary_page(request: HttpRequest) -> None:
    from tfcoroner.outlets.reports.summary_page import render_summary_page
    from tfcoroner.store.summary import SUMMARY_FILTERS, local_summary, summary_filters

    typed = {name: request.query[name] for name in SUMMARY_FILTERS if name in request.query}
    try:
        filters = summary_filters(typed)
    except UserError as error:
        request.send_html(render_summary_page(None, typed, str(error)), 400)
        return
    request.send_html(render_summary_page(local_summary(request.site.settings.state_path, filters), typed))
