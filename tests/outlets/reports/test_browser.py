"""The pages in a real Chromium: from a file, as in a bundle, and from the real server."""

import pytest

from tests.outlets.reports import samples
from tests.support.browser import browser, check_readable
from tests.support.fleets import upgrading_fleet
from tests.support.incidents import incident as numbered
from tests.support.outlets import idle_metrics
from tfcoroner.model.live_run import LiveSummary
from tfcoroner.outlets.http import HttpServer
from tfcoroner.outlets.reports import render_html, render_index, render_live
from tfcoroner.outlets.reports.listing import Listing
from tfcoroner.outlets.reports.summary_page import render_summary_page
from tfcoroner.settings import Settings
from tfcoroner.store.query import Page
from tfcoroner.store.writer import Store

__all__ = ["browser"]
pytestmark = pytest.mark.full


def stalled_run(like):
    return LiveSummary(
        pid=1,
        command=like.run.command,
        directory=like.summary,
        ci=like.run.ci,
        started=samples.STARTED,
        stalled=True,
        stalled_since=samples.DIED,
        waiting=like.waiting,
    )


def hostile_summary():
    fleet = upgrading_fleet(1, "bad release")
    fleet.run(1, "oom_kill", victim=samples.HOSTILE, aws=samples.HOSTILE)
    return render_summary_page(fleet.summary(), {"project": samples.HOSTILE})


PAGES = {
    "summary": hostile_summary,
    "full": lambda: render_html(samples.full(), samples.attachments(), served=True),
    "bare": lambda: render_html(samples.bare(), []),
    "hostile": lambda: render_html(samples.hostile(), samples.attachments(samples.HOSTILE)),
    "live": lambda: render_live([stalled_run(samples.hostile())]),
    "index": lambda: render_index(
        Listing(page=Page([samples.hostile(), samples.bare()], "a"), typed={"project": samples.HOSTILE})
    ),
}


@pytest.mark.parametrize(("width", "scheme"), [(320, "dark"), (1280, "light")])
@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_readable_loads_nothing_and_runs_nothing(browser, tmp_path, name, width, scheme):
    file = tmp_path / "report.html"
    file.write_bytes(PAGES[name]().encode())
    # Without the page's policy, so that escaping is tested alone.
    options = {"viewport": {"width": width, "height": 800}, "color_scheme": scheme, "bypass_csp": True}
    with browser.new_context(offline=True, **options) as context:
        page = context.new_page()
        seen = []
        page.on("request", lambda request: seen.append(request.url))
        page.on("console", lambda message: seen.append(message.text))
        page.goto(file.as_uri())
        for summary in page.locator("summary").all():
            summary.click()
        assert seen == [file.as_uri()]
        assert page.title().endswith("· tfcoroner")
        assert page.locator("script, img, #injected").count() == 0
        check_readable(page)
        red = page.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))")
        assert (red < 128) == (scheme == "dark")
        if name == "hostile":
            assert "<script>document.title='owned'</script>" in page.inner_text("h1")


def test_the_death_is_drawn_where_memory_meets_the_limit(browser):
    memory = samples.memory_csv([100 * samples.MIB, 2048 * samples.MIB], seconds=120.12)
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.set_content(render_html(samples.full(), [memory]))
        area, limit, death = (
            page.locator(f".chart {part}").bounding_box() for part in ("polygon", ".limit", ".death")
        )
        assert area["height"] > 150
        assert area["y"] == pytest.approx(limit["y"], abs=2)
        assert area["x"] + area["width"] == pytest.approx(death["x"], abs=2)


def test_a_person_filters_pages_opens_and_downloads_without_javascript(browser, tmp_path):
    settings = Settings(state_dir=str(tmp_path / "state"), listen="127.0.0.1:0")
    store = Store(settings)
    for number in range(25):
        cause = "panic" if number == 3 else "oom_kill"
        store.put(numbered(number, cause=cause), samples.attachments(), job=str(number))
    store.close()
    server = HttpServer(settings, idle_metrics(), lambda: True)
    server.start()
    login = {"username": "", "password": (tmp_path / "state" / "token").read_text().strip()}
    try:
        with browser.new_context(java_script_enabled=False, http_credentials=login) as context:
            page = context.new_page()
            page.goto(f"http://{server.address}/")
            page.get_by_text("Older incidents").click()
            page.wait_for_url("**cursor*")
            assert page.locator(".incidents li").count() == 5
            page.get_by_label("Cause").select_option("panic")
            page.get_by_label("Provider").fill("aws")
            page.get_by_role("button").click()
            page.wait_for_url("**cause=panic*")
            assert page.get_by_label("Cause").input_value() == "panic"
            page.locator(".incidents a").click()
            with page.expect_download() as download:
                page.get_by_text("Download bundle").click()
            assert download.value.suggested_filename == f"{numbered(3, cause='panic').id}.tar.gz"
    finally:
        server.stop()
