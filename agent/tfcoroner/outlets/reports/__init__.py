"""Reports for people: an incident's page, the page of incidents, and Markdown for a bug report."""

from tfcoroner.outlets.reports.markdown import render_markdown
from tfcoroner.outlets.reports.pages import (
    CONTENT_SECURITY_POLICY,
    render_html,
    render_index,
    render_live,
    render_page,
)

__all__ = [
    "CONTENT_SECURITY_POLICY",
    "render_html",
    "render_index",
    "render_live",
    "render_markdown",
    "render_page",
]
