"""Real providers at TF_LOG=trace, under the daemon and `run` at once, with secrets that neither is told."""

import base64
import json
import subprocess
from typing import NamedTuple

import pytest

from tests.logs.outline.real_work import ENVIRONMENT, PLANTED, made_secrets, planned_workspace
from tests.support.daemon import HOST_SAFE, TFCORONER, Daemon, unpack
from tests.support.outlets import Receiver

pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]

WHOLE_LOGS = 16 << 20
ROUTES = ("/", "/incidents/ID", "/metrics", "/capacity", "/api/v1/runs", "/api/v1/incidents/ID/recovery")
COMMANDS = ("list", "show", "runs", "recover")
SCRIPT = '"$0" show saved.plan; "$0" apply saved.plan 2>&1'


class Outcome(NamedTuple):
    secrets: dict
    raw: bytes
    bundles: dict
    """By who made it, the bundle's file."""
    published: dict
    """By where it went, all that tfcoroner wrote or sent."""


def spellings(secret):
    raw = secret.encode()[:16]
    yield raw
    yield raw.hex().encode()
    for separator, form in (", ", "0x%x"), (" ", "%d"), (",", "%d"), (" ", "%02x"):
        yield separator.join(form % byte for byte in raw[:8]).encode()
    for shift in range(3):
        yield base64.b64encode(bytes(shift) + raw)[4:-4]


def found_in(content, secrets):
    return {way for way, secret in secrets.items() if any(form in content for form in spellings(secret))}


def files_under(folder):
    for path in folder.rglob("*"):
        if path.is_file():
            content = path.read_bytes()
            yield path.name, b"".join(unpack(content).values()) if path.suffix == ".gz" else content


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    kept = folder / "kept"
    (kept / "bucket").mkdir(parents=True)
    (kept / "summary.md").touch()
    with planned_workspace(folder / "job") as workspace, Receiver() as receiver:
        outlets = {"webhook_url": receiver.url, "upload_url": (kept / "bucket").as_uri()}
        with Daemon(kept / "daemon", log_head_bytes=WHOLE_LOGS, **outlets) as daemon:
            env = workspace.env | {
                "TF_LOG": "trace",
                "TF_LOG_PATH": str(folder / "tf.log"),
                "TFCORONER_LOG_HEAD_BYTES": str(WHOLE_LOGS),
                "GITHUB_ACTIONS": "true",
                "GITHUB_STEP_SUMMARY": str(kept / "summary.md"),
            }
            run = [*TFCORONER, "run", *HOST_SAFE, "--state-dir", kept / "state", "--bundle-dir", kept / "run"]
            command = [*run, "--", "sh", "-c", SCRIPT, workspace.tool]
            # A file, since without eBPF the daemon cannot read a pipe.
            with (folder / "output").open("wb") as output, (kept / "notes").open("wb") as notes:
                subprocess.run(command, cwd=workspace.path, env=env, stdout=output, stderr=notes, timeout=600)
            incident = daemon.only_incident()
            assert daemon.cli("flush").returncode == 0
            assert daemon.cli("bundle", "-o", kept / "daemon.tar.gz").returncode == 0
            pages = {route: daemon.get(route.replace("ID", incident["id"])) for route in ROUTES}
            pages |= {name: daemon.cli(name, check=True).stdout.encode() for name in COMMANDS}
    [from_run] = (kept / "run").glob("*.tar.gz")
    assert receiver.accepted
    assert list((kept / "bucket").rglob("*.tar.gz"))
    for path in kept / "summary.md", kept / "notes", *kept.glob("**/state/incidents/*"):
        assert b"invalid argument to Intn" in path.read_bytes(), "a secret could be found here"
    published = {f"{number} {name}": content for number, (name, content) in enumerate(files_under(kept))}
    published |= pages | {"webhook": b"".join(one.body for one in receiver.accepted)}
    return Outcome(
        secrets=PLANTED | made_secrets(workspace),
        raw=(folder / "output").read_bytes() + (folder / "tf.log").read_bytes(),
        bundles={"daemon": kept / "daemon.tar.gz", "run": from_run},
        published=published,
    )


def test_every_secret_is_in_the_logs(outcome):
    assert outcome.secrets.keys() - found_in(outcome.raw, outcome.secrets) == set()


def test_no_secret_is_in_the_store_or_any_outlet(outcome):
    leaks = {place: found_in(content, outcome.secrets) for place, content in outcome.published.items()}
    assert {place: ways for place, ways in leaks.items() if ways} == {}


def test_no_secret_passes_the_filter(outcome):
    kept = subprocess.check_output([*TFCORONER, "redact", "--outline"], input=outcome.raw, env={})
    assert found_in(kept, outcome.secrets) == set()
    assert b"tf_http_res_status_code=201" in kept


@pytest.mark.parametrize("maker", ["daemon", "run"])
def test_the_bundles_logs_give_the_incidents_cause_and_victim(outcome, maker, tmp_path):
    files = unpack(outcome.bundles[maker].read_bytes())
    incident = json.loads(files["incident.json"])
    assert json.loads(files["manifest.json"])["confidential"] is False
    assert b"tf_resource_type=kubernetes_secret_v1" in files["logs/tf.log"]
    assert b"kubernetes_secret_v1.production: Creation complete" in b"".join(files.values())
    for name in [name for name in files if name.startswith("logs/")]:
        (tmp_path / name.removeprefix("logs/")).write_bytes(files[name])
    for source in (tmp_path, outcome.bundles[maker]):
        verdict = json.loads(subprocess.check_output([*TFCORONER, "diagnose", "--json", source], env={}))
        assert (verdict["cause"], verdict["victim"]["provider"]) == ("panic", "random")
        assert (verdict["cause"], verdict["signature"]) == (incident["cause"], incident["signature"])


def test_the_whole_text_loses_every_secret_that_has_a_shape_or_is_part_of_a_variable(outcome):
    kept = subprocess.check_output([*TFCORONER, "redact"], input=outcome.raw, env=ENVIRONMENT)
    closed = ("sensitive", "yaml", "dotenv", "dsn", "list", "suffixed", "flag", "curl", "pair", "slashed")
    left = found_in(kept, outcome.secrets)
    assert {way for way in left if way in closed or way.startswith("key line")} == set()
    # Nothing tells these from other text, which is why such a bundle is confidential.
    assert {"tfvars", "url", "provisioner"} <= left
