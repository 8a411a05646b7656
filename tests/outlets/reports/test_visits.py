"""A person finds and reads incidents in Chromium, from the real server and with no JavaScript."""

import re
import tarfile
from contextlib import contextmanager
from io import BytesIO

import pytest

from tests.outlets.reports import samples
from tests.support.browser import browser, check_readable
from tests.support.incidents import EPOCH, incident
from tests.support.serving import serving
from tests.support.stores import fill, open_store, stored_file
from tfcoroner.model.incident import CiJob, History
from tfcoroner.model.verdict import Hazard, Missing
from tfcoroner.outlets.bundle.archive import bundle_bytes
from tfcoroner.store.reader import StoreReader

__all__ = ["browser"]
pytestmark = pytest.mark.full


@pytest.fixture
def visit(browser, tmp_path):
    @contextmanager
    def visiting(password=None, routes=None, **options):
        with serving(tmp_path, routes=routes) as client:
            login = {"username": "", "password": password or (tmp_path / "token").read_text().strip()}
            options = {"java_script_enabled": False, "viewport": {"width": 360, "height": 740}} | options
            with browser.new_context(
                base_url=client.server.url, http_credentials=login, **options
            ) as context:
                yield context.new_page()

    return visiting


@pytest.fixture
def page(visit):
    with visit() as opened:
        yield opened


def listed(page):
    return [link.get_attribute("href").rpartition("/")[2] for link in page.locator(".incidents a").all()]


def follow(page, link):
    with page.expect_navigation():
        page.get_by_role("link", name=link, exact=True).click()


def filter_by(page, **values):
    page.goto("/")
    for name, value in values.items():
        page.get_by_label(name).fill(value)
    with page.expect_navigation():
        page.get_by_role("button").click()
    return listed(page)


def show(page, state, made, files):
    with open_store(state) as store:
        store.put(made, files, job="a")
    page.goto(f"/incidents/{made.id}")


def test_the_first_of_nine_panics_says_nine_and_leads_to_those_with_its_signature(page, tmp_path):
    nine = [incident(n, cause="panic", history=History(occurrences=n + 1)) for n in range(9)]
    fill(tmp_path, [*nine, incident(9, cause="panic", signature="0ther0ther00")])
    page.goto(f"/incidents/{nine[0].id}")
    assert "This has happened 9 times since 2026-03-01 10:00:00 UTC" in page.inner_text("#recurrence")
    assert "Seen 9 times" in page.inner_text("#verdict")
    assert StoreReader(tmp_path).get(nine[0].id).history.occurrences == 1
    follow(page, "Incidents like this one")
    assert listed(page) == [each.id for each in reversed(nine)]
    assert page.inner_text(".incidents").count("seen 9 times") == 9
    assert page.get_by_label("Signature").input_value() == nine[0].signature


@pytest.mark.parametrize(
    ("path", "password", "status", "words", "way_back"),
    [
        ("/", "wrong", 401, "The password is tfcoroner's token", "Try again"),
        (
            "/incidents/20260301T100000Z-ffffff",
            None,
            404,
            "no incident with that ID",
            "Back to the incidents",
        ),
        ("/incidents/2026", None, 404, "Several ids start with", "Back to the incidents"),
        ("/incidents/20260301T1000/logs/absent.log", None, 404, "no such file", "Back to the incidents"),
        ("/nowhere", None, 404, "no page at this address", "Back to the incidents"),
        ("/incidents", None, 200, "The kernel killed", "All incidents"),
        ("/?since=soonish", None, 400, "cannot be 'soonish'", "Clear"),
        ("/runs?since=soonish", None, 400, "cannot be 'soonish'", "Clear"),
        ("/?cursor=nonsense", None, 400, "cursor is not valid", "Clear"),
    ],
)
def test_a_wrong_turn_gives_a_page_with_a_way_back(visit, tmp_path, path, password, status, words, way_back):
    fill(tmp_path, [incident(0), incident(1)])
    with visit(password, java_script_enabled=True) as page:
        assert page.goto(path).status == status
        assert words in page.inner_text("main")
        assert str(tmp_path) not in page.content()
        check_readable(page)
        with page.expect_navigation() as navigation:
            page.get_by_role("link", name=way_back).click()
        assert navigation.value.status == (401 if password else 200)


def test_a_filters_error_is_beside_the_form_which_keeps_its_values(page):
    filter_by(page, Since="soonish", Project="infra")
    assert "cannot be 'soonish'" in page.locator("form").get_by_role("alert").inner_text()
    assert [page.get_by_label(name).input_value() for name in ("Since", "Project")] == ["soonish", "infra"]
    assert page.locator(".empty").count() == 0


def test_the_lists_own_time_works_as_since_and_as_until(page, tmp_path):
    _, middle, last = fill(tmp_path, [incident(n, at=EPOCH + n + 0.4) for n in range(3)])
    page.goto("/")
    shown = page.locator("time").nth(1).inner_text()
    assert filter_by(page, Since=shown) == [last.id, middle.id]
    assert filter_by(page, Since=shown, Until=shown) == [middle.id]
    page.goto(f"{page.url}&utm_source=chat")
    assert listed(page) == [middle.id]


@pytest.mark.parametrize("typed", ["Infra/Data", "data", "infra/dta"])
def test_a_project_that_is_nearly_right_offers_those_that_exist(page, tmp_path, typed):
    wanted, *_ = fill(
        tmp_path, [incident(n, project=f"team-{n}/web" if n else "infra/data") for n in range(20)]
    )
    assert filter_by(page, Project=typed, Provider="aws") == []
    assert page.locator(".choices a").first.inner_text() == "infra/data"
    follow(page, "infra/data")
    assert (listed(page), page.get_by_label("Provider").input_value()) == ([wanted.id], "aws")


def test_a_victim_is_found_as_the_list_names_it(page, tmp_path):
    victims = [("random", "3.9.0"), ("random", "3.8.0"), (None, None)]
    new, old, core = fill(tmp_path, [incident(n, provider=p, version=v) for n, (p, v) in enumerate(victims)])
    assert filter_by(page, Provider="random 3.9.0") == [new.id]
    assert filter_by(page, Provider="Random") == [old.id, new.id]
    assert filter_by(page, Provider="core") == [core.id]
    assert filter_by(page, Provider="Terraform") == [core.id]
    assert filter_by(page, Provider="terraform 1.15.5") == [core.id]
    assert filter_by(page, Provider="tofu") == []
    follow(page, "core")
    assert listed(page) == [core.id]


@pytest.mark.parametrize(
    ("sizes", "words"), [([800 * samples.MIB], "sampled only once.*whole run 800 MiB"), ([], "never sampled")]
)
def test_a_run_too_short_for_a_chart_has_its_figures_in_words(page, tmp_path, sizes, words):
    show(page, tmp_path, samples.full(), [samples.memory_csv(sizes)])
    assert re.search(f"{words}.*peak was 1.7 GiB. The limit was 2 GiB", page.inner_text("#memory"))
    assert page.locator(".chart").count() == 0


def test_headings_are_words_and_claim_no_more_than_is_known(page, tmp_path):
    lock = Hazard(kind="state_lock", text="A remote state's lock may still be held.")
    gaps = [Missing(what=what, why="It was off.") for what in ("kernel_log", "tf_log", "some_new_gap")]
    show(page, tmp_path, incident(provider=None, hazards=[lock], missing=gaps), [])
    assert page.inner_text("#recovery dt") == "The state may be locked"
    assert page.locator("#missing dt").all_inner_texts() == ["The kernel's log", "TF_LOG", "Some new gap"]


@pytest.mark.parametrize(("cause", "words"), [("panic", "Panic"), ("runtime_oom", "Out of memory")])
def test_a_crashs_headline_is_short_with_the_function_below_it(page, tmp_path, cause, words):
    made = incident(cause="panic")
    made.cause = cause
    show(page, tmp_path, made, [])
    assert page.inner_text("h1") == f"{words} in provider aws 6.46.0"
    assert page.inner_text("h1 + p") == "in rds.resourceInstanceCreate"
    assert "nil pointer dereference" in page.inner_text("#verdict")


@pytest.mark.parametrize("where", ["served", "offline"])
def test_the_page_links_to_the_bug_report_and_the_logs(page, tmp_path, where):
    made, files = samples.panic(), samples.attachments()
    show(page, tmp_path, made, files)
    if where == "offline":
        with tarfile.open(fileobj=BytesIO(bundle_bytes(made, files))) as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                (tmp_path / member.name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / member.name).write_bytes(archive.extractfile(member).read())
        page.goto((tmp_path / made.id / "report.html").as_uri())
    for name, words in ("report.md", b"# Panic"), ("kernel.log", b"Killed"), ("logs/stderr.log", b"Creating"):
        address = page.get_by_role("link", name=name).evaluate("link => link.href")
        if where == "offline":
            assert address == (tmp_path / made.id / name).as_uri()
            assert words in (tmp_path / made.id / name).read_bytes()
        else:
            assert words in page.request.get(address).body()


def test_a_damaged_incident_has_a_notice_in_the_list_and_a_page_that_says_so(page, tmp_path):
    spoilt, sound = fill(tmp_path, [incident(0), incident(1)])
    stored_file(tmp_path, spoilt).write_text("{")
    page.goto("/")
    assert listed(page) == [sound.id]
    assert (
        page.get_by_role("status").inner_text() == f"Incident {spoilt.id} is damaged, so it cannot be shown."
    )
    follow(page, spoilt.id)
    assert "not in the store's format" in page.inner_text("main")
    assert str(tmp_path) not in page.content()


@pytest.mark.parametrize(("text", "name"), [(b"Calling", "logs/tf_log.log"), (b"total_bytes", "memory.csv")])
def test_a_damaged_file_has_a_notice(page, tmp_path, text, name):
    (made,) = fill(tmp_path, [incident()])
    file = stored_file(tmp_path, made)
    file.write_bytes(file.read_bytes().replace(text, text.upper()))
    page.goto(f"/incidents/{made.id}")
    assert f"{name} is damaged" in page.get_by_role("status").inner_text()
    assert "never sampled" not in page.inner_text("#memory")


def test_pages_link_both_ways_and_keep_their_filters(page, tmp_path):
    made = fill(tmp_path, [incident(n, cause="panic" if n % 2 else "killed") for n in range(12)])
    panics = [each.id for each in made[::-2]]
    page.goto("/?cause=panic&limit=2")
    assert page.get_by_text("Newer incidents").count() == 0
    for link, start in ("Older", 2), ("Older", 4), ("Newer", 2), ("Newer", 0):
        follow(page, f"{link} incidents")
        assert (listed(page), page.get_by_label("Cause").input_value()) == (
            panics[start : start + 2],
            "panic",
        )
        assert page.locator(".more a").count() == (2 if start == 2 else 1)

    page.goto(f"/?cause=panic&limit=2&cursor={made[0].id}.0")
    assert page.inner_text(".empty") == "The list ends before this page."
    follow(page, "Newer incidents")
    assert listed(page) == panics[4:]


def test_after_back_the_form_fits_the_list(page, tmp_path):
    fill(tmp_path, [incident(0, cause="panic"), incident(1, provider="random")])
    page.goto("/")
    page.get_by_label("Cause").select_option("panic")
    page.get_by_label("Provider").fill("aws")
    with page.expect_navigation():
        page.get_by_role("button").click()
    assert len(listed(page)) == 1
    page.go_back()
    assert len(listed(page)) == 2
    assert [page.get_by_label(name).input_value() for name in ("Cause", "Provider")] == ["", ""]


@pytest.mark.parametrize(
    ("url", "linked"), [("https://ci_main.example:8443/job/1", True), ("javascript:alert(1)", False)]
)
def test_a_jobs_address_is_a_link_or_else_text(page, tmp_path, url, linked):
    made = incident()
    made.run.ci = CiJob(system="jenkins", url=url)
    show(page, tmp_path, made, [])
    assert page.locator(f'a[href="{url}"]').count() == linked
    assert url in page.inner_text("#run")
