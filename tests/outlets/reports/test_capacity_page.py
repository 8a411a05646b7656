"""The pages of capacity and of past runs, in Chromium, from the real server and with no JavaScript."""

from itertools import combinations

import pytest

from tests.outlets.reports.test_visits import browser, follow, page, visit
from tests.support.browser import check_readable
from tests.support.incidents import incident
from tests.support.past_runs import MIB, a_fleet, days_ago, leave, past_run
from tests.support.stores import fill

__all__ = ["browser", "page", "visit"]
pytestmark = pytest.mark.full
# Without the margin around the letters, which has the colour of the card.
LETTER_BOXES = "all => all.map(one => one.getBBox()).map(({x, y, width, height}) => ({x, y, width, height}))"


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


def two_versions_and_a_step(day):
    """Each day has a new `random`. Only aws moves the need, and it does so on four days close together."""
    level = sum(day >= start for start in (20, 26, 32, 38))
    versions = {"random": f"3.{day:.0f}.0", "aws": f"6.{level}.0"}
    return past_run(days_ago(45 - day), [300, 1000, 1300, 1700, 2200][level], provider_versions=versions)


@pytest.mark.parametrize("width", [320, 1100])
def test_each_step_has_the_version_that_caused_it_over_it_and_no_label_is_spoilt(tmp_path, visit, width):
    runs = leave(tmp_path, map(two_versions_and_a_step, range(45)))
    with visit(viewport={"width": width, "height": 800}) as page:
        page.goto("/capacity")
        labels, lines = (page.locator(part) for part in ("text.version", "line.version:not(.unlabelled)"))
        assert labels.all_text_contents() == [f"aws 6.{level}.0" for level in range(1, 5)]
        boxes, chart = [label.bounding_box() for label in labels.all()], page.locator(".chart").bounding_box()
        for box, line, day in zip(boxes, lines.all(), (20, 26, 32, 38), strict=True):
            step = chart["x"] + chart["width"] * day / 44
            assert line.bounding_box()["x"] == pytest.approx(step, abs=2)
            assert (
                chart["x"] - 3
                <= box["x"]
                <= step
                <= box["x"] + box["width"]
                <= chart["x"] + chart["width"] + 3
            )
        assert not any(overlap(*pair) for pair in combinations(labels.evaluate_all(LETTER_BOXES), 2))
        assert "New versions without a label: 40." in page.inner_text("figcaption")
        notes = page.locator(".remarks").first.inner_text()
        assert (
            f"On {runs[20].day} its need went from 414 MiB to 1.1 GiB, when aws went from 6.0.0 to" in notes
        )
        assert notes.count("its need went from") == 4
        check_readable(page)


def overlap(one, other):
    return all(
        one[start] < other[start] + other[extent] and other[start] < one[start] + one[extent]
        for start, extent in (("x", "width"), ("y", "height"))
    )


def test_a_busy_root_modules_step_is_dated_by_its_first_large_run(tmp_path, page):
    runs = [
        past_run(days_ago(hour / 24), 1500 if hour < 500 else 700, others_bytes=100 * MIB)
        for hour in range(1000)
    ]
    leave(tmp_path, runs)
    page.goto("/capacity")
    assert f"On {runs[499].day} its need went from 914 MiB to 1.7 GiB." in page.inner_text(".module")
    assert page.locator(".figures div", has_text="Need").locator("dd").inner_text() == "1.7 GiB"


def test_oom_kills_differ_from_panics_and_the_deaths_that_are_left_out_are_counted(tmp_path, page):
    kills = [past_run(days_ago(40 + n), 1900, cause="oom_kill") for n in range(15)]
    panics = [past_run(days_ago(n / 2), 500, cause="panic") for n in range(70)]
    leave(tmp_path, [*kills, *panics, *(past_run(days_ago(age)) for age in range(60))])
    page.goto("/capacity")
    assert [page.locator(f".chart {shape}").count() for shape in ("circle", "rect")] == [15, 45]
    assert page.locator(".legend .died").all_inner_texts() == ["Out of memory", "Other death"]
    assert "Deaths that are left out: 25." in page.inner_text("figcaption")
    page.get_by_text("The marks on this chart").click()
    assert page.inner_text(".marks").count("OOM kill in plan") == 15


@pytest.mark.parametrize("is_kept", [True, False])
def test_a_card_leads_to_its_runs_and_to_its_oom_kill_if_that_is_kept(tmp_path, page, is_kept):
    made = incident()
    fill(tmp_path, [made] if is_kept else [incident(1)])
    like_it = past_run(days_ago(0), project="group/data", directory="warehouse-2")
    leave(
        tmp_path,
        [
            past_run(
                days_ago(0),
                1900,
                cause="oom_kill",
                incident=made.id,
                project="group/data",
                directory="warehouse",
            ),
            like_it,
        ],
    )
    for path, words in (
        ("/capacity", "the incident is not kept here"),
        ("/runs", "incident is no longer kept"),
    ):
        page.goto(path)
        assert page.locator(f'a[href="/incidents/{made.id}"]').count() == is_kept
        assert (words in page.inner_text("main")) != is_kept
    page.goto("/capacity?directory=warehouse")
    with page.expect_navigation():
        page.get_by_role("link", name="Its runs").first.click()
    assert page.locator(".incidents .tag").all_inner_texts() == ["OOM kill"]
    if is_kept:
        follow(page, "Incident")
        assert page.url.endswith(f"/incidents/{made.id}")


def submit(page, path, **values):
    page.goto(path)
    for name, value in values.items():
        page.get_by_label(name).fill(value)
    with page.expect_navigation():
        page.get_by_role("button").click()


@pytest.mark.parametrize(
    "typed", [{"Project": "billing"}, {"Project": "Acme/Billing"}, {"Directory": "prod", "Project": "ACME"}]
)
def test_any_part_of_a_name_matches_and_the_pages_are_counted(tmp_path, page, typed):
    wanted = [
        past_run(n / 100, 900 - n, project="acme/billing", directory=f"envs/prod-{n}") for n in range(21)
    ]
    leave(tmp_path, [*wanted, past_run(project="acme/web", directory="envs/test")])
    submit(page, "/capacity", **typed)
    assert page.inner_text("#count").startswith("21 root modules. Page 1 of 2. Where no trend is given")
    follow(page, "Next page")
    assert titles(page) == ["21 acme/billing: envs/prod-20"]
    assert "Page 2 of 2" in page.inner_text("#count")
    follow(page, "Previous page")
    assert (len(titles(page)), page.get_by_label("Project").input_value()) == (20, typed["Project"])

    submit(page, "/runs", **typed)
    newest_first = [run.root_module.title for run in wanted[::-1]]
    assert page.locator(".incidents div > a").all_inner_texts() == newest_first[:20]
    follow(page, "Older runs")
    assert page.locator(".incidents div > a").all_inner_texts() == newest_first[20:]


@pytest.mark.parametrize(("width", "theme"), [(320, "dark"), (1100, "light")])
def test_the_runs_can_be_filtered_and_read_and_a_jobs_text_stays_text(tmp_path, visit, width, theme):
    with visit(color_scheme=theme, viewport={"width": width, "height": 800}) as page:
        for path in "/capacity", "/runs":
            page.goto(path)
            assert "No runs yet" in page.inner_text("main")
        hostile = dict.fromkeys(["project", "job", "command", "cause", "incident"], "<img id=injected>" * 3)
        odd = [past_run(days_ago(n), url="javascript:alert(1)", **hostile) for n in range(2)]
        leave(tmp_path, [*a_fleet(), *odd, past_run(days_ago(0.5), outcome="failed")])
        for path in "/capacity", "/runs":
            page.goto(path)
            assert page.locator('#injected, a[href^="javascript"]').count() == 0
            check_readable(page)
        submit(page, "/runs", Cause="oom_kill", Provider="aws 6.0.0", Since="7D", Command="Plan")
        assert page.locator(".incidents div > a").all_inner_texts() == ["group/data: warehouse"]
