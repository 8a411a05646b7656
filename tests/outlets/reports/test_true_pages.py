"""An incident's page and its bundle claim no more than is true, in Chromium."""

import tarfile
import time

import msgspec
import pytest

from tests.outlets.reports.test_visits import browser, filter_by, listed, page, show, visit
from tests.support.incidents import incident
from tests.support.stores import fill, stored_file
from tfcoroner.model.attachment import Attachment
from tfcoroner.model.incident import History, Memory
from tfcoroner.model.recovery import RECOVERY_JSON, ChangeCounts, FullRecovery, Recovery, ResourceChange, Step

__all__ = ["browser", "page", "visit"]
pytestmark = pytest.mark.full


def downloaded(page):
    with page.expect_download() as download:
        page.get_by_text("Download bundle").click()
    with tarfile.open(download.value.path()) as tar:
        return {
            one.name.partition("/")[2]: tar.extractfile(one).read().decode() for one in tar if one.isfile()
        }


def test_a_bundle_gives_the_date_of_its_count(page, tmp_path):
    six = fill(tmp_path, [incident(n, cause="panic", history=History(occurrences=n + 1)) for n in range(6)])
    page.goto(f"/incidents/{six[1].id}")
    assert "This has happened 6 times" in page.inner_text("#recurrence")
    files = downloaded(page)
    page.set_content(files["report.html"])
    for text in page.inner_text("#recurrence"), files["report.md"]:
        assert "When this was recorded, at 2026-03-01 10:01:00 UTC, it had happened 2 times" in text
    assert "Seen 2 times by 2026-03-01" in page.inner_text("#verdict")


@pytest.mark.parametrize(
    ("provider", "words"), [(None, "5 times (3 in Terraform, 2 in OpenTofu)"), ("aws", "5 times since")]
)
def test_a_panic_is_counted_for_each_tracker(page, tmp_path, provider, words):
    five = [incident(n, cause="panic", provider=provider) for n in range(5)]
    five[0].run.tool = five[1].run.tool = "opentofu"
    fill(tmp_path, five)
    page.goto(f"/incidents/{five[0].id}")
    assert words in page.inner_text("#recurrence")
    assert words in page.request.get(f"/incidents/{five[0].id}/report.md").text()


def test_a_refusal_under_ulimit_gives_the_size_and_explains_the_peak(page, tmp_path):
    made = incident(cause="panic")
    made.cause, made.victim.peak_rss_bytes = "runtime_oom", 23 << 20
    made.memory = Memory(limit_bytes=3_000_000_000, limit_scope="process", refused_bytes=8_000_000_000)
    show(page, tmp_path, made, [])
    figures = " ".join(page.inner_text(".figures").split())
    assert "23 MiB It asked for 7.5 GiB refused, so not in the peak Memory limit 2.8 GiB on what" in figures
    assert "A peak can also be above the limit" in page.inner_text("#memory")


def test_a_filtered_list_names_a_damaged_incident(page, tmp_path):
    spoilt, sound = fill(tmp_path, [incident(0), incident(1)])
    stored_file(tmp_path, spoilt).unlink()
    stored_file(tmp_path, spoilt).write_text("{")
    for typed, found in ({"Provider": "aws"}, [sound.id]), ({"Project": "other"}, []):
        assert filter_by(page, **typed) == found
        assert spoilt.id in page.get_by_role("status").inner_text()
    assert "No readable incident matches" in page.inner_text(".empty")
    filter_by(page, Provider="aws", Since="2026-03-02")
    assert page.get_by_role("status").count() == 0


def test_a_damaged_list_of_changes_has_no_link_and_no_imports(page, tmp_path):
    change = ResourceChange(address="aws_vpc.main", action="create", status="finished", id="vpc-0a1b2c3d")
    known = {
        "retry": "unsafe",
        "counts": ChangeCounts(finished=1),
        "steps": [Step(text="Import from the list.")],
    }
    made = incident(recovery=Recovery(**known))
    show(
        page,
        tmp_path,
        made,
        [Attachment(RECOVERY_JSON, msgspec.json.encode(FullRecovery(**known, changes=[change])))],
    )
    assert "vpc-0a1b2c3d" in downloaded(page)["imports.tf"]
    assert page.locator("#recovery a").count() == 2

    file = stored_file(tmp_path, made)
    file.write_bytes(file.read_bytes().replace(b"aws_vpc", b"AWS_VPC"))
    page.reload()
    assert "recovery.json is damaged" in page.get_by_role("status").inner_text()
    assert page.locator("#recovery a").count() == 0
    assert page.locator("#recovery pre").all_inner_texts() == ["tfcoroner recover --log JOB_LOG"]
    assert page.request.get(f"/incidents/{made.id}/imports.tf").status == 404
    assert "imports.tf" not in downloaded(page)


def test_a_download_with_a_stale_token_gives_a_page(page, tmp_path):
    show(page, tmp_path, incident(), [])
    (tmp_path / "token").write_text("a-new-token-that-the-browser-lacks\n")
    with page.expect_navigation():
        page.get_by_text("Download bundle").click()
    assert page.inner_text("h1") == "Sign in"


def test_an_age_may_have_a_capital_letter_unless_it_could_mean_months(page, tmp_path):
    _, new = fill(tmp_path, [incident(0), incident(1, at=time.time() - 60)])
    assert filter_by(page, Since="7D") == [new.id]
    filter_by(page, Since="3M")
    assert (listed(page), "cannot be '3M'" in page.get_by_role("alert").inner_text()) == ([], True)
