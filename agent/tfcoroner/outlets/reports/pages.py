"""The HTML pages. They need no script and load nothing."""

import re
import time
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import quote

from msgspec.structs import replace

from tfcoroner import __version__
from tfcoroner.diagnosis.causes import incident_causes
from tfcoroner.model.attachment import Attachment
from tfcoroner.model.incident import Incident, rfc3339
from tfcoroner.model.live_run import LiveSummary
from tfcoroner.model.recovery import RECOVERY_JSON
from tfcoroner.outlets.commands import RecoverySource, verdict_with_commands
from tfcoroner.outlets.imports import imports_name
from tfcoroner.outlets.reports import facts, last_words, wording
from tfcoroner.outlets.reports.chart import memory_chart, memory_in_words
from tfcoroner.outlets.reports.headline import headline
from tfcoroner.outlets.reports.listing import Listing
from tfcoroner.outlets.reports.log_tails import log_tails
from tfcoroner.outlets.text import live_runs
from tfcoroner.outlets.text.recovery import hazards_beyond_the_steps, overview, stored_recovery
from tfcoroner.phrases import duration, size

if TYPE_CHECKING:
    from jinja2 import Environment

_PAGE_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'self'"
)
CONTENT_SECURITY_POLICY = f"{_PAGE_POLICY}; frame-ancestors 'none'"

_WEB_ADDRESS = re.compile(r"https?://(?P<host>[\w.-]++(?::\d++)?)(?:[/?#][ -~]*+)?", re.ASCII)
_CODE = re.compile(r"`([^`\n]++)`")


def render_html(incident: Incident, attachments: Sequence[Attachment], *, served: bool = False) -> str:
    """The page of a bundle links to the files beside it, and one that is `served` to the server's."""
    damaged = {file.path for file in attachments if file.damaged}
    if RECOVERY_JSON in damaged:
        # The stored steps would send the reader to that list.
        incident = replace(incident, recovery=stored_recovery(incident, attachments))
    return render_page(
        "incident.html",
        # Whoever reads a page may have no access to the runner, but can always get the bundle.
        incident=verdict_with_commands(incident, RecoverySource.in_bundle(incident.id)),
        attachments=attachments,
        damaged=damaged,
        served=served,
        files=f"/incidents/{quote(incident.id)}/" if served else "",
    )


def render_index(listing: Listing) -> str:
    return render_page("index.html", listing=listing, causes=incident_causes())


def render_live(runs: Sequence[LiveSummary]) -> str:
    return render_page("live.html", runs=runs, live=live_runs, read_at=rfc3339(time.time()))


def render_page(template: str, **values: object) -> str:
    return wording.visible(_environment().get_template(template).render({"served": True} | values))


def _job_host(url: str | None) -> str | None:
    """The job chose this address, so only a plain one is linked, and the link shows its host."""
    return found["host"] if (found := _WEB_ADDRESS.fullmatch(url or "")) else None


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("tfcoroner.outlets.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(
        facts=facts,
        wording=wording,
        last_words=last_words,
        size=size,
        duration=duration,
        job_host=_job_host,
        headline=headline,
        log_tails=log_tails,
        memory_chart=memory_chart,
        memory_in_words=memory_in_words,
        tracker=wording.tracker,
        recovery_overview=overview,
        hazards_beyond_the_steps=hazards_beyond_the_steps,
        imports_name=imports_name,
        split_code=_CODE.split,
        version=__version__,
        policy=_PAGE_POLICY,
    )
    return environment
