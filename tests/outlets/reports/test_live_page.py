"""The page of live runs, and the home page's notice of stalls, in Chromium."""

import time

import pytest

from tests.outlets.reports.test_visits import browser, follow, visit
from tests.support.browser import check_readable
from tfcoroner.model.incident import CiJob, rfc3339
from tfcoroner.model.live_run import LiveSummary
from tfcoroner.model.stacks import Wait
from tfcoroner.outlets.http.live_routes import live_routes
from tfcoroner.outlets.http.site import BusyError
from tfcoroner.outlets.reports.wording import moment

__all__ = ["browser", "visit"]
pytestmark = pytest.mark.full


def stalled(pid, kind):
    return LiveSummary(
        pid=pid,
        command="apply",
        directory="envs/prod",
        ci=CiJob(system="gitlab", project="acme/billing", job="deploy", url=f"https://ci.example/jobs/{pid}"),
        started=rfc3339(time.time() - 900),
        stalled=True,
        stalled_since=rfc3339(time.time() - 600),
        waiting=[Wait(kind=kind, text="provider aws, at rest")],
    )


def test_two_stalled_pipelines_each_have_their_link_and_advice(visit):
    runs = [
        stalled(41, "provider"),
        stalled(42, "unknown"),
        LiveSummary(pid=43, started=rfc3339(time.time())),
    ]
    with visit(routes=live_routes(lambda: runs), java_script_enabled=True) as page:
        page.goto("/")
        assert page.get_by_role("status").inner_text().startswith("2 runs are stalled")
        before = time.time()
        follow(page, "See what to do")
        assert (
            before - 0.001
            <= moment(page.locator("time").get_attribute("datetime")).timestamp()
            <= time.time()
        )
        for card, pid in zip(page.locator(".stalled").all(), (41, 42), strict=True):
            assert card.get_by_role("link").get_attribute("href") == f"https://ci.example/jobs/{pid}"
            assert f"tfcoroner stacks {pid}" in card.inner_text()
        check_readable(page)


def test_the_home_page_answers_when_the_watcher_is_too_busy(visit):
    def too_busy():
        raise BusyError("Try again.")

    with visit(routes=live_routes(too_busy)) as page:
        assert (page.goto("/").status, page.get_by_role("status").count()) == (200, 0)
