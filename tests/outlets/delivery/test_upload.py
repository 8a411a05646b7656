"""Uploads to a folder and to a stand-in on loopback. test_seaweedfs.py has a real S3 server."""

import base64
import subprocess
import sys

import pytest

from tests.support.daemon import wait_for
from tests.support.incidents import EPOCH, attachments, incident
from tests.support.outlets import sending
from tests.support.stores import ids
from tfcoroner.errors import UserError
from tfcoroner.outlets.bundle.archive import bundle_bytes
from tfcoroner.outlets.delivery.bucket import Bucket, BucketReader
from tfcoroner.settings import Settings
from tfcoroner.store.query import Filters

pytestmark = pytest.mark.usefixtures("short_pauses")
KEYS = "AWS_ACCESS_KEY_ID=key-id\nAWS_SECRET_ACCESS_KEY=secret-key\nAWS_SESSION_TOKEN=session-token\n"


def uploaded(folder, made):
    settings = Settings(upload_url=folder.as_uri())
    for each in made:
        Bucket(settings).send(each, attachments(each))
    return BucketReader(settings)


def to_stand_in(tmp_path, receiver, keys, url="s3://bucket/fleet/"):
    (tmp_path / "keys").write_bytes(keys if isinstance(keys, bytes) else keys.encode())
    return {
        "upload_url": url,
        "upload_endpoint": receiver.origin,
        "upload_credentials_file": str(tmp_path / "keys"),
    }


def test_the_layout_of_the_bucket_never_changes(tmp_path):
    uploaded(tmp_path, [incident(), incident()])
    assert sorted(str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_file()) == [
        "v1/bundles/20260301T100000Z-3a4ef8.tar.gz",
        "v1/incidents/20260301T100000Z-3a4ef8.json",
        "v1/index/8227640799999_20260301T100000Z-3a4ef8_7d1507284a57_eb0de251ac21_oom_kill",
    ]


def test_the_bucket_answers_as_the_store_does(tmp_path):
    made = [incident(0), incident(1, cause="panic"), incident(10, provider=None), incident(11, project="web")]
    reader = uploaded(tmp_path, made)
    assert (reader.page().incidents, reader.get()) == (made[::-1], made[3])
    assert reader.get("20260301t1001") == reader.get(made[1].id) == made[1]
    assert b"".join(reader.bundle_chunks(made[1].id)) == bundle_bytes(made[1], attachments(made[1]))
    for prefix, complaint in [
        ("20260301T101", "Several ids"),
        ("2025", "No incident"),
        ("../index", "No incident"),
    ]:
        with pytest.raises(UserError, match=complaint):
            reader.get(prefix)
    for typed, numbers in [
        ({"cause": "panic"}, [1]),
        ({"signature": made[0].signature}, [3, 0]),
        ({"provider": "core"}, [2]),
        ({"provider": "aws 6.45.0"}, []),
        ({"provider": "aws", "project": "infra"}, [1, 0]),
        ({"since": made[1].time, "until": made[2].time}, [2, 1]),
    ]:
        assert reader.page(Filters.parse(typed)).incidents == [made[number] for number in numbers]


def test_paging_passes_through_incidents_of_the_same_moment(tmp_path):
    made = [incident(number, at=EPOCH + number // 3) for number in range(6)]
    reader, seen, cursor = uploaded(tmp_path, made), [], None
    for _ in range(3):
        page = reader.page(cursor=cursor, limit=2)
        seen, cursor = seen + ids(page.incidents), page.next
    assert (sorted(seen), cursor) == (sorted(ids(made)), None)


def test_a_page_is_filled_past_incidents_with_another_signature(tmp_path):
    made = [incident(number, cause="killed" if number % 3 else "panic") for number in range(8)]
    reader, filters = uploaded(tmp_path, made), Filters(signature=made[0].signature)
    first = reader.page(filters, limit=2)
    assert (first.incidents, reader.page(filters, first.next, 2).incidents) == ([made[6], made[3]], [made[0]])


def test_foreign_damaged_and_expired_objects_spoil_no_listing(tmp_path):
    made = [incident(number) for number in range(3)]
    reader = uploaded(tmp_path, made)
    (tmp_path / "v1/index/README").write_text("mine")
    (tmp_path / f"v1/incidents/{made[0].id}.json").unlink()
    (tmp_path / f"v1/incidents/{made[2].id}.json").write_text("[" * 100_000)
    assert (reader.page().incidents, reader.page().damaged) == ([made[1]], [made[2].id, made[0].id])


@pytest.mark.parametrize(
    "keys",
    [
        KEYS.encode(),
        KEYS.replace("\n", "\r\n").encode("utf-16"),
        b"# ours\n export AWS_ACCESS_KEY_ID=\"key-id\"\n  export AWS_SECRET_ACCESS_KEY='secret-key' # x\n"
        b"session_token=session-token",
        b"[other]\naws_access_key_id = no\n\n[default]\n" + KEYS.lower().replace("=", " = ").encode(),
        b"[runners]\n" + KEYS.encode() + b"region = us-east-1\n",
    ],
    ids=["environment", "utf-16", "shell", "profiles", "one profile"],
)
def test_keys_are_read_as_people_save_them(tmp_path, receiver, keys):
    Bucket(Settings(**to_stand_in(tmp_path, receiver, keys), upload_region="eu-west-1")).send(incident(), [])
    assert [request.path.split("/")[1:5] for request in receiver.accepted] == [
        ["bucket", "fleet", "v1", folder] for folder in ("bundles", "incidents", "index")
    ]
    headers = receiver.accepted[0].headers
    assert ("Credential=key-id/" in headers["Authorization"], "/eu-west-1/" in headers["Authorization"]) == (
        True,
        True,
    )
    assert headers["x-amz-security-token"] == "session-token"


@pytest.mark.parametrize(
    ("url", "keys", "scheme"),
    [
        (
            "az://box/fleet",
            f"AZURE_STORAGE_ACCOUNT_NAME=ours\nAZURE_STORAGE_ACCOUNT_KEY={base64.b64encode(b'k').decode()}",
            "SharedKey ours:",
        ),
        ("gs://box/fleet", "bearer_token=ours", "Bearer ours"),
    ],
)
def test_azure_and_gcs_get_authorised_requests(tmp_path, receiver, url, keys, scheme):
    Bucket(Settings(**to_stand_in(tmp_path, receiver, keys, url))).send(incident(), [])
    assert [request.headers["Authorization"].startswith(scheme) for request in receiver.accepted] == [
        True
    ] * 3
    assert receiver.accepted[0].path.startswith("/box/fleet")


def test_a_key_that_makes_obstore_panic_stops_no_later_upload(tmp_path, receiver, caplog):
    pasted = KEYS.replace("key-id", "\x1b[200~key-id")
    with sending(tmp_path / "state", **to_stand_in(tmp_path, receiver, pasted)) as sender:
        sender.finalise(incident())
        wait_for(lambda: sender.metric("failures_total", "upload"))
        (tmp_path / "mended").write_text(KEYS)
        (tmp_path / "mended").replace(tmp_path / "keys")
        wait_for(lambda: sender.metric("sent_total", "upload"))
    assert "stray characters" in caplog.text


def test_the_settings_beat_a_shells_aws_variables(tmp_path, receiver, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "of-another-login")
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"{receiver.origin}/elsewhere")
    keys = KEYS.partition("AWS_SESSION_TOKEN")[0]
    Bucket(Settings(**to_stand_in(tmp_path, receiver, keys))).send(incident(), [])
    request = receiver.accepted[0]
    assert (request.path.split("/")[1], request.headers["x-amz-security-token"]) == ("bucket", None)


def test_a_refusal_that_echoes_the_keys_is_logged_without_them(tmp_path, receiver, caplog):
    echo = (
        b"<Error><Code>SignatureDoesNotMatch</Code><Request>key-id session-token secret-key</Request></Error>"
    )
    receiver.script.append((403, {}, echo))
    with sending(tmp_path / "state", **to_stand_in(tmp_path, receiver, KEYS)) as sender:
        sender.finalise(incident())
        wait_for(lambda: sender.metric("sent_total", "upload"))
    assert "it answered 403 SignatureDoesNotMatch. Check the keys" in caplog.text
    assert [word for word in ("key-id", "session-token", "secret-key") if word in caplog.text] == []


@pytest.mark.parametrize(
    ("keys", "changes", "complaint"),
    [
        ("hunter2hunter2", {}, "NAME=VALUE"),
        ("AWS_SECRET_ACCESS_KEY=hunter2", {}, "needs both"),
        ("AWS_ACCESS_KEY_ID=\nAWS_SECRET_ACCESS_KEY=", {}, "needs both"),
        ("hunter2hunter2==", {}, "needs both"),
        (f"[a]\n{KEYS}[b]\n{KEYS}", {}, r"\[default\] profile"),
        ("\n", {}, "is empty"),
        (KEYS, {"upload_url": "bucket/hunter2"}, "must be s3://"),
        (KEYS, {"upload_url": "s3://key:hunter2@bucket"}, "must be s3://"),
        (KEYS, {"upload_url": "az://box?sig=hunter2"}, "must be s3://"),
        (KEYS, {"upload_endpoint": "127.0.0.1:9000"}, "plain URL"),
        (KEYS, {"upload_endpoint": "http://127.0.0.1:90000"}, "plain URL"),
    ],
)
def test_bad_settings_are_refused_at_the_start_without_quoting_a_secret(
    tmp_path, receiver, keys, changes, complaint
):
    with pytest.raises(UserError, match=complaint) as refusal:
        Bucket(Settings(**to_stand_in(tmp_path, receiver, keys) | changes))
    assert "hunter2" not in str(refusal.value)


def test_an_idle_daemon_imports_neither_obstore_nor_the_reports(tmp_path):
    script = f"""
import sys
from tfcoroner.outlets import delivery, http, metrics
from tfcoroner.settings import Settings
settings = Settings(state_dir={str(tmp_path)!r}, upload_url={tmp_path.as_uri()!r}, listen="127.0.0.1:0")
counters = metrics.Metrics(lambda: None)
http.HttpServer(settings, counters, bool), delivery.open_delivery(settings, counters)
print([name for name in ("obstore", "jinja2", "tarfile", "urllib3") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
