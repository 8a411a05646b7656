"""Roles that may only create, credentials as people keep them, and the doctor's write, on a stand-in."""

import json

import pytest
from msgspec.structs import replace

from tests.support.daemon import HOST_SAFE, Daemon
from tests.support.incidents import incident
from tests.support.past_runs import past_run
from tests.support.stores import tfcoroner
from tfcoroner.errors import UserError
from tfcoroner.outlets.delivery.bucket import Bucket, BucketReader
from tfcoroner.outlets.delivery.credentials import read_credentials
from tfcoroner.outlets.delivery.run_bucket import RunBucket
from tfcoroner.settings import Settings
from tfcoroner.store.query import Filters

KEYS = {
    "s3": "AWS_ACCESS_KEY_ID=key-id\nAWS_SECRET_ACCESS_KEY=hunter2\n",
    "gs": "bearer_token=hunter2",
    "az": "AZURE_STORAGE_ACCOUNT_NAME=ours\nAZURE_STORAGE_ACCOUNT_KEY=aw==",
}
SHARED_FILE = """
[default]
aws_access_key_id = default-id
aws_secret_access_key = hunter2

; Written by a login tool.
[prod]
aws_access_key_id = prod-id
aws_secret_access_key = hunter2
aws_security_token = prod-token
aws_account_id = 123456789012
x_security_token_expires = 2026-12-25T10:00:00Z
region = eu-west-1

[admin]
role_arn = arn:aws:iam::123456789012:role/admin
source_profile = default

[vault]
credential_process = fetch-keys hunter2
"""


@pytest.fixture
def settings(tmp_path, receiver):
    def of(scheme="s3", keys=None):
        (tmp_path / "keys").write_text(keys or KEYS[scheme])
        return {
            "upload_url": f"{scheme}://bucket/fleet",
            "upload_endpoint": receiver.origin,
            "upload_credentials_file": str(tmp_path / "keys"),
        }

    return of


def refusal(status, words):
    return status, {}, f"<Error><Code>{words}</Code></Error>".encode()


@pytest.mark.parametrize(
    ("scheme", "if_there", "restart"),
    [
        ("s3", refusal(412, "PreconditionFailed"), True),
        ("gs", refusal(412, "PreconditionFailed"), True),
        ("gs", refusal(403, "Caller does not have storage.objects.delete access"), True),
        ("az", refusal(409, "BlobAlreadyExists"), True),
        ("az", refusal(403, "UnauthorizedBlobOverwrite"), True),
        ("s3", refusal(403, "AccessDenied"), False),
    ],
)
def test_with_a_role_that_may_only_create_a_retry_resumes(settings, receiver, scheme, if_there, restart):
    receiver.answer = lambda request: (
        if_there if request.path in [it.path for it in receiver.accepted] else 200
    )
    receiver.script += [200, 503]
    bucket = Bucket(Settings(**settings(scheme)))
    with pytest.raises(UserError, match="503"):
        bucket.send(incident(), [])
    (Bucket(Settings(**settings(scheme))) if restart else bucket).send(incident(), [])
    assert len({request.path for request in receiver.accepted}) == len(receiver.accepted) == 3
    for request in receiver.requests:
        assert (request.headers["If-None-Match"] or request.headers["x-goog-if-generation-match"]) in (
            "*",
            "0",
        )


@pytest.mark.parametrize("answer", [refusal(403, "AccessDenied"), refusal(409, "ConditionalRequestConflict")])
def test_another_refusal_is_not_taken_for_an_object_that_is_there(settings, receiver, answer):
    receiver.answer = answer
    with pytest.raises(UserError, match=f"answered {answer[0]}"):
        Bucket(Settings(**settings())).send(incident(), [])


def test_a_server_with_no_conditional_writes_still_gets_the_incident(settings, receiver):
    receiver.answer = lambda request: (
        refusal(501, "NotImplemented") if request.headers["If-None-Match"] else 200
    )
    Bucket(Settings(**settings())).send(incident(), [])
    assert len(receiver.accepted) == 3


def test_a_folders_object_is_not_overwritten(tmp_path):
    folder = Settings(upload_url=tmp_path.as_uri())
    for summary in ("First.", "Second."):
        Bucket(folder).send(incident(summary=summary), [])
    assert BucketReader(folder).get().summary == "First."


def test_a_correction_replaces_the_incident_which_is_listed_once(tmp_path):
    folder = Settings(upload_url=tmp_path.as_uri())
    bucket, first = Bucket(folder), incident(cause="vanished")
    for version in first, replace(first, cause="panic"):
        bucket.send(version, [])
    for cause, listed in (None, ["panic"]), ("panic", ["panic"]), ("vanished", []):
        assert [one.cause for one in BucketReader(folder).page(Filters(cause=cause)).incidents] == listed


def test_with_a_role_that_may_only_create_nothing_that_is_sent_again_blocks_the_queue(
    settings, receiver, caplog
):
    denied = refusal(403, "Caller does not have storage.objects.delete access")
    receiver.answer = lambda request: denied if request.path in [it.path for it in receiver.accepted] else 200
    given = Settings(**settings("gs"))
    bucket, first = Bucket(given), incident(cause="vanished")
    for version in first, replace(first, cause="panic"):
        bucket.send(version, [])
        RunBucket(given).send([past_run()])
    assert "was corrected, but its upload may not be overwritten" in caplog.text
    assert sum("runs" in request.path for request in receiver.accepted) == 1


@pytest.mark.parametrize(
    ("profile", "key", "region", "token"),
    [("", "default-id", "us-east-1", None), ("prod", "prod-id", "eu-west-1", "prod-token")],
)
def test_aws_profile_chooses_among_profiles(settings, receiver, monkeypatch, profile, key, region, token):
    monkeypatch.setenv("AWS_PROFILE", profile)
    Bucket(Settings(**settings(keys=SHARED_FILE))).send(incident(), [])
    headers = receiver.accepted[0].headers
    scope = headers["Authorization"].partition("Credential=")[2].split("/")
    assert (scope[0], scope[2], headers["x-amz-security-token"]) == (key, region, token)


def test_with_no_setting_the_shared_file_comes_after_the_environment(tmp_path, monkeypatch):
    def key():
        return read_credentials(Settings(), "s3").config.get("access_key_id")

    monkeypatch.setenv("HOME", str(tmp_path))
    assert key() is None
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/credentials").write_text(SHARED_FILE.replace("[default]", "[other]"))
    assert key() is None
    (tmp_path / ".aws/credentials").write_text(SHARED_FILE)
    assert key() == "default-id"
    monkeypatch.setenv("AWS_PROFILE", "prod")
    assert key() == "prod-id"
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "of-the-environment")
    assert key() is None


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
        ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ],
)
def test_the_shared_file_gives_way_only_to_variables_that_obstore_can_use(
    tmp_path, monkeypatch, first, second
):
    (tmp_path / "credentials").write_text(SHARED_FILE)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setenv(first, "set")
    assert read_credentials(Settings(), "s3").config["access_key_id"] == "default-id"
    monkeypatch.setenv(second, "set")
    assert read_credentials(Settings(), "s3").config == {}


def test_a_file_with_no_profiles_is_used_whatever_aws_profile_says(settings, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "prod")
    assert read_credentials(Settings(**settings()), "s3").config["access_key_id"] == "key-id"


def test_gclouds_own_login_is_accepted(settings):
    login = {"type": "authorized_user", "client_id": "a", "client_secret": "b", "refresh_token": "c"}
    given = Settings(**settings("gs", json.dumps(login)))
    Bucket(given).check_credentials()
    assert read_credentials(given, "gcs").config == {"application_credentials": given.upload_credentials_file}


@pytest.mark.parametrize(
    ("scheme", "keys", "profile", "cause"),
    [
        ("s3", SHARED_FILE, "staging", r"no profile \[staging\], which AWS_PROFILE names"),
        ("s3", SHARED_FILE, "admin", "uses role_arn"),
        ("s3", SHARED_FILE, "vault", "uses credential_process"),
        ("s3", KEYS["s3"] + "AWS_SESION_TOKEN=hunter2", "", "has a name that s3 does not use"),
        ("gs", '{"type": "external_account", "audience": "hunter2"}', "", "of external_account type"),
        ("gs", '{"type": "hunter2"}', "", "of another type"),
        ("gs", '{"private_key": "hunter2', "", "not whole JSON"),
        ("gs", '{"type": "service_account"}', "", "lack a field"),
        ("gs", '{"private_key": "hunter2", "private_key_id": "a", "client_email": "a"}', "", "is damaged"),
        ("az", "AZURE_STORAGE_ACCOUNT_KEY=aw==", "", "no storage account is named"),
        ("az", KEYS["az"] + "!hunter2", "", "not base64"),
    ],
    ids=lambda value: value[:16],
)
def test_a_credential_that_cannot_be_used_is_explained(settings, monkeypatch, scheme, keys, profile, cause):
    monkeypatch.setenv("AWS_PROFILE", profile)
    with pytest.raises(UserError, match=cause) as error:
        Bucket(Settings(**settings(scheme, keys))).check_credentials()
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [(refusal(400, "ExpiredToken"), "have expired"), (refusal(301, "PermanentRedirect"), "another region")],
)
def test_a_refusal_names_its_cause(settings, receiver, answer, cause):
    receiver.answer = answer
    with pytest.raises(UserError, match=cause):
        Bucket(Settings(**settings())).send(incident(), [])


def upload_check(result):
    (check,) = [check for check in json.loads(result.stdout)["checks"] if check["name"] == "upload"]
    return check["status"], check["detail"]


def test_the_doctor_writes_only_when_asked(tmp_path, settings, receiver):
    env = {f"TFCORONER_{name.upper()}": value for name, value in settings().items()}
    env["TFCORONER_LISTEN"] = "127.0.0.1:0"
    doctor = ("doctor", "--json", *HOST_SAFE, "--state-dir", tmp_path / "state")
    assert (upload_check(tfcoroner(*doctor, env=env))[0], receiver.requests) == ("ok", [])
    status, detail = upload_check(tfcoroner(*doctor, "--try-upload", env=env))
    (request,) = receiver.accepted
    assert (status, f"wrote s3:/{request.path}." in detail) == ("ok", True)


def test_a_running_daemon_does_the_doctors_write(tmp_path, settings, receiver):
    receiver.script.append(refusal(403, "AccessDenied"))
    with Daemon(tmp_path, **settings()) as daemon:
        del daemon.env["TFCORONER_UPLOAD_URL"], daemon.env["TFCORONER_UPLOAD_CREDENTIALS_FILE"]
        refused, taken = (upload_check(daemon.cli("doctor", "--json", "--try-upload")) for _ in range(2))
    assert refused == ("fault", "Cannot use s3://bucket/fleet: it answered 403 AccessDenied.")
    assert (taken[0], taken[1].startswith("The daemon wrote s3://bucket/fleet/v1/checks/")) == ("ok", True)
