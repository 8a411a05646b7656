"""The page that ranks root modules, in Chromium, from the real server and with no JavaScript."""

import pytest

from tests.outlets.reports.test_visits import browser, follow, page, visit
from tests.support.browser import check_readable
from tests.support.incidents import incident
from tests.support.past_runs import a_fleet, leave, past_run
from tests.support.stores import fill

__all__ = ["browser", "page", "visit"]
pytestmark = pytest.mark.full


def titles(page):
    return page.locator(".module h2").all_inner_texts()


@pytest.mark.parametrize("theme", ["light", "dark"])
@pytest.mark.parametrize("width", [360, 1100])
def test_it_ranks_the_root_modules_and_can_be_read(tmp_path, visit, theme, width):
    leave(tmp_path, [*a_fleet(), past_run(mib=10, project="<b>" + "long" * 40, limit_bytes=None)])
    with visit(color_scheme=theme, viewport={"width": width, "height": 800}) as page:
        page.goto("/")
        follow(page, "Capacity")
        assert titles(page) == [
            "1 group/data: warehouse",
            "2 group/infra: envs/prod",
            "3 group/web: dns",
            f"4 <b>{'long' * 40}: envs/prod",
        ]
        check_readable(page)


def test_a_chart_marks_the_limit_a_new_version_and_a_death_that_leads_to_its_incident(tmp_path, page):
    [made] = fill(tmp_path, [incident()])
    leave(tmp_path, a_fleet(made.id))
    page.goto("/capacity")
    chart = page.locator(".module .chart").first
    assert chart.locator("text.version").all_text_contents() == ["aws 6.0.0"]
    limit, death = (chart.locator(part).bounding_box() for part in ("polyline.limit", "circle"))
    assert death["y"] < limit["y"] + limit["height"]
    with page.expect_navigation():
        chart.locator("circle").click()
    assert page.url.endswith(f"/incidents/{made.id}")


def test_filters_and_pages_lead_both_ways(tmp_path, page):
    page.goto("/capacity")
    assert "No runs yet" in page.inner_text("main")
    leave(
        tmp_path, [*a_fleet(), *(past_run(0, 900 - n, project="many", directory=f"m{n}") for n in range(21))]
    )
    page.get_by_label("Project").fill("many")
    with page.expect_navigation():
        page.get_by_role("button").click()
    follow(page, "More headroom")
    assert titles(page) == ["21 many: m20"]
    follow(page, "Less headroom")
    assert (len(titles(page)), page.get_by_label("Project").input_value()) == (20, "many")
