import base64
import json
import ssl

import msgspec
import pytest

from tests.support.incidents import incident
from tests.support.outlets import make_certificate
from tests.support.ports import reserved_port
from tests.support.serving import serving
from tests.support.stores import fill, ids
from tfcoroner.errors import UserError

ID = incident().id
PRIVATE = [
    "/",
    f"/incidents/{ID}",
    f"/incidents/{ID}/report.md",
    f"/incidents/{ID}/kernel.log",
    f"/incidents/{ID}/logs/tf_log.log",
    "/api/v1/incidents",
    f"/api/v1/incidents/{ID}",
    f"/api/v1/incidents/{ID}/bundle",
]


def basic(pair):
    return f"Basic {base64.b64encode(pair.encode()).decode()}"


def test_metrics_and_health_need_no_token(tmp_path):
    health = [True]
    with serving(tmp_path, lambda: health[-1]) as client:
        metrics = client.get("/metrics", "")
        assert (metrics.status, b"tfcoroner_build_info" in metrics.body) == (200, True)
        assert metrics.getheader("Content-Type").startswith("text/plain; version=0.0.4")
        assert client.get("/healthz", "").status == 200
        health.append(False)
        assert client.get("/healthz", "").status == 503


def test_all_else_needs_the_token(client):
    fill(client.state, [incident()])
    token = (client.state / "token").read_text().strip()
    refused = [
        "",
        "Bearer",
        "Bearer é",
        f"Bearer {token[:-1]}",
        f"Bearer {token}0",
        token,
        "Basic !",
        basic(f"{token}:"),
    ]
    for path in PRIVATE:
        for authorization in refused:
            response = client.get(path, authorization)
            assert (response.status, ID.encode() in response.body) == (401, False), (path, authorization)
            assert response.getheader("WWW-Authenticate").startswith("Basic ")
        for authorization in (
            f"Bearer {token}",
            f"bearer  {token}",
            basic(f"anyone:{token}"),
            basic(f":{token}"),
        ):
            assert client.get(path, authorization).status == 200, (path, authorization)
    assert client.get("/api/v1/incidents/2025", "").status == 401


def test_the_token_is_made_once_and_is_private(tmp_path):
    tokens = []
    for state in ("a", "a", "b"):
        with serving(tmp_path / state):
            tokens.append((tmp_path / state / "token").read_text())
    assert tokens[0] == tokens[1] != tokens[2]
    assert (tmp_path / "a/token").stat().st_mode & 0o777 == 0o600


def test_a_token_from_another_machines_image_is_replaced_unless_a_person_wrote_it(tmp_path, monkeypatch):
    machine_id, token = tmp_path / "machine-id", tmp_path / "state/token"
    monkeypatch.setattr("tfcoroner.outlets.http.tokens.MACHINE_ID", machine_id)

    def token_on(machine):
        machine_id.write_text(machine)
        with serving(token.parent):
            return token.read_text()

    baked = token_on("builder\n")
    assert token_on("builder\n") == token_on("") == baked
    own = token_on("runner-1\n")
    assert token_on("runner-1\n") == own != baked
    token.write_text("the-fleets\n")
    assert token_on("runner-2\n") == "the-fleets\n"


def test_a_token_is_rotated_with_no_restart(tmp_path, caplog):
    def accepted():
        return [
            token for token in ("old", "new", "# old", "") if client.get("/", f"Bearer {token}").status == 200
        ]

    file = tmp_path / "tokens"
    file.write_text("old\n")
    with serving(tmp_path, token_file=file) as client:
        assert accepted() == ["old"]
        file.write_text("# old\r\nold \r\n\r\n new", encoding="utf-16")
        assert accepted() == ["old", "new"]
        file.write_text("new", encoding="utf-8-sig")
        assert accepted() == ["new"]
        file.unlink()
        assert accepted() == []
    assert caplog.text.count("Every token is refused") == 1
    assert not (tmp_path / "token").exists()


def test_systemd_credentials_need_no_setting(tmp_path, monkeypatch, certificate):
    (tmp_path / "token").write_text("from-systemd\n")
    (tmp_path / "tls_cert").symlink_to(certificate[0])
    (tmp_path / "tls_key").symlink_to(certificate[1])
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    with serving(tmp_path / "state") as client:
        client.tls = ssl.create_default_context(cafile=certificate[0])
        assert client.get("/api/v1/incidents", "Bearer from-systemd").status == 200


def test_the_api_pages_and_filters(client):
    assert json.loads(client.get("/api/v1/incidents").body) == {"incidents": [], "next": None}
    made = fill(client.state, [incident(n, cause="panic" if n % 2 else "killed") for n in range(6)])
    first = json.loads(client.get("/api/v1/incidents?cause=panic&limit=2").body)
    second = json.loads(client.get(f"/api/v1/incidents?cause=panic&limit=2&cursor={first['next']}").body)
    assert [each["id"] for each in first["incidents"] + second["incidents"]] == ids(made[::-2])
    assert second["next"] is None
    assert client.get(f"/api/v1/incidents/{made[2].id}").body.strip() == msgspec.json.encode(made[2])
    since = json.loads(client.get("/api/v1/incidents?since=2026-03-01T11:05:00+01:00&limit=5000").body)
    assert [each["id"] for each in since["incidents"]] == [made[5].id]


@pytest.mark.parametrize(
    ("path", "status", "complaint"),
    [
        ("incidents?limit=0", 400, "`limit`"),
        ("incidents?limit=%C2%B2", 400, "`limit`"),
        ("incidents?cursor=x", 400, "cursor"),
        ("incidents?since=soon", 400, "`since`"),
        ("incidents?couse=panic", 400, "no parameter 'couse'"),
        ("incidents/20260301T100000Z-ffffff", 404, "no incident"),
        ("incidents/%00/bundle", 404, "no incident"),
        ("incidents/../../token", 404, "no such route"),
    ],
)
def test_a_bad_request_is_explained(client, path, status, complaint):
    fill(client.state, [incident()])
    response = client.get(f"/api/v1/{path}")
    assert (response.status, complaint in json.loads(response.body)["error"]) == (status, True)


def test_a_damaged_incident_is_a_server_error_and_the_list_goes_on(client):
    spoilt, sound = fill(client.state, [incident(0), incident(1)])
    (client.state / "incidents" / f"{spoilt.id}.incident").write_text("")
    assert client.get(f"/api/v1/incidents/{spoilt.id}").status == 500
    assert [each["id"] for each in json.loads(client.get("/api/v1/incidents").body)["incidents"]] == [
        sound.id
    ]


def test_only_get_and_head_are_served(client):
    assert client.get("/api/v1/incidents", method="DELETE").status == 405
    head = client.get("/healthz", method="HEAD")
    assert (head.status, head.getheader("Content-Length")) == (200, "3")


def test_pages_link_onward_with_their_filters_and_allow_no_script(client):
    made = fill(client.state, [incident(n, project="<b>&") for n in range(2)])
    page = client.get("/?project=%3Cb%3E%26&cause=&limit=1")
    assert f"/?project=%3Cb%3E%26&amp;limit=1&amp;cursor={made[1].id}" in page.body.decode()
    assert b"<b>&" not in page.body
    assert "default-src 'none'" in client.get(f"/incidents/{made[0].id}").getheader("Content-Security-Policy")


def test_a_port_in_use_is_explained_and_is_free_again_after_a_stop(tmp_path):
    with serving(tmp_path, listen=f"127.0.0.1:{reserved_port()}") as first:
        first.get("/healthz")
        with (
            pytest.raises(UserError, match=r"Address already in use\. Stop the program"),
            serving(tmp_path, listen=f"127.0.0.1:{first.port}"),
        ):
            pass
    with serving(tmp_path, listen=f"localhost:{first.port}") as second:
        assert second.get("/healthz").status == 200


@pytest.mark.parametrize(
    "listen", ["20936", "localhost", "localhost:http", "127.0.0.1:99999", "http://localhost:1"]
)
def test_a_bad_address_is_explained(tmp_path, listen):
    with pytest.raises(UserError, match="HOST:PORT"), serving(tmp_path, listen=listen):
        pass


def test_bad_tls_and_token_files_are_explained(tmp_path, certificate):
    (tmp_path / "blank").write_text("# none yet\n")
    for settings, complaint in [
        ({"tls_key_file": certificate[1]}, "Set tls_cert_file"),
        ({"tls_cert_file": certificate[0]}, "matching PEM pair"),
        (
            {"tls_cert_file": certificate[0], "tls_key_file": make_certificate(tmp_path)[1]},
            "matching PEM pair",
        ),
        ({"tls_cert_file": tmp_path / "absent"}, "No such file"),
        ({"token_file": tmp_path / "absent"}, "No such file"),
        ({"token_file": tmp_path / "blank"}, "holds no token"),
        ({"token_file": "/dev/zero"}, "over 64 KiB"),
    ]:
        with pytest.raises(UserError, match=complaint), serving(tmp_path / "state", **settings):
            pass
