import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.daemon import wait_for
from tests.support.incidents import attachments, incident
from tests.support.outlets import sending
from tests.support.seaweedfs import KEY_ID, SECRET_KEY
from tests.support.stores import ids, tfcoroner
from tfcoroner.errors import UserError
from tfcoroner.outlets.bundle.archive import bundle_bytes
from tfcoroner.outlets.delivery.bucket import Bucket, BucketReader
from tfcoroner.settings import Settings
from tfcoroner.store.query import Filters

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]


def variables(settings):
    return {f"TFCORONER_{name.upper()}": value for name, value in settings.items()}


def in_bucket(settings):
    return BucketReader(Settings(**settings)).page(limit=1000).incidents


def test_an_upload_can_be_listed_shown_and_bundled_from_another_machine(tmp_path, s3):
    settings, made = s3.settings("one"), incident()
    assert in_bucket(settings) == []
    with sending(tmp_path / "state", **settings) as sender:
        sender.finalise(made)
        assert sender.delivery.flush(120) == 0
    env = variables(settings)
    assert made.id in tfcoroner("list", "--remote", env=env).stdout
    assert json.loads(tfcoroner("show", "--remote", "--json", made.id[:10], env=env).stdout)["id"] == made.id
    summary = json.loads(tfcoroner("summary", "--remote", "--json", "--since", made.time, env=env).stdout)
    assert [group["incident"] for group in summary["groups"]] == [made.id]
    assert tfcoroner("bundle", "--remote", "-o", "-", env=env, text=False).stdout == bundle_bytes(
        made, attachments(made)
    )


def test_an_object_that_is_there_is_not_overwritten(s3):
    settings = s3.settings("twice")
    for summary in ("First.", "Second."):
        Bucket(Settings(**settings)).send(incident(summary=summary), [])
    assert [each.summary for each in in_bucket(settings)] == ["First."]


def test_an_outage_and_a_restart_with_a_full_queue_lose_only_what_is_counted(tmp_path, s3, caplog):
    settings, made = s3.settings("outage"), [incident(number) for number in range(6)]
    s3.stop()
    try:
        with sending(tmp_path, max_queue=4, **settings) as sender:
            sender.finalise(*made)
            wait_for(lambda: sender.metric("failures_total", "upload"))
            assert [sender.metric(name, "upload") for name in ("queue_length", "dropped_total")] == [4, 2]
        with sending(tmp_path, max_queue=4, **settings) as sender:
            assert sender.delivery.flush(0.5) == 4
            s3.start()
            wait_for(lambda: sender.metric("queue_length", "upload") == 0, 300)
    except BaseException:
        s3.stop()
        s3.start()
        raise
    assert in_bucket(settings) == made[:1:-1]
    assert "it cannot be reached" in caplog.text


@pytest.mark.parametrize("wrong", [KEY_ID, SECRET_KEY], ids=["id", "secret"])
def test_wrong_keys_are_explained_and_mending_the_file_is_enough(tmp_path, s3, caplog, wrong):
    keys = tmp_path / "keys"
    keys.write_text(s3.keys_file.read_text().replace(wrong, "mistyped-value"))
    settings = s3.settings(tmp_path.name) | {"upload_credentials_file": str(keys)}
    with pytest.raises(UserError, match=r"answered 403 \w+\. Check the keys"):
        in_bucket(settings)
    with sending(tmp_path / "state", **settings) as sender:
        sender.finalise(incident())
        wait_for(lambda: "answered 403" in caplog.text)
        keys.write_text(s3.keys_file.read_text())
        assert sender.delivery.flush(120) == 0
    assert in_bucket(settings) == [incident()]
    assert [word for word in (KEY_ID, SECRET_KEY, "mistyped") if word in caplog.text] == []


def test_a_fleets_incidents_are_paged_and_filtered_without_reading_the_rest(s3, monkeypatch):
    settings = Settings(**s3.settings("many"))
    made = [incident(n, host=f"runner-{n % 7}", cause="killed" if n > 2 else "panic") for n in range(1200)]
    monkeypatch.setattr("tfcoroner.outlets.bundle.archive.bundle_bytes", lambda *_: b"")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda each: Bucket(settings).send(each, []), made))
    reader, seen, cursor = BucketReader(settings), [], None
    for _ in range(3):
        page = reader.page(cursor=cursor, limit=500)
        seen, cursor = seen + page.incidents, page.next
    assert (seen, cursor) == (made[::-1], None)

    read, real = [], BucketReader.read
    monkeypatch.setattr(BucketReader, "read", lambda self, name: read.append(name) or real(self, name))
    assert reader.page(limit=5).incidents == made[:-6:-1]
    assert reader.page(Filters(cause="panic")).incidents == made[2::-1]
    assert (
        reader.page(Filters.parse({"since": made[50].time, "until": made[51].time})).incidents
        == made[51:49:-1]
    )
    assert reader.get(made[1100].id[:15]) == made[1100]
    assert sorted(read) == ids([*made[:3], *made[50:52], made[1100], *made[-5:]])
