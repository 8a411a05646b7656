"""From a real death under the packaged service to what its pages tell a person to do."""

import html
import json
import re
import shlex

import pytest

from tests.packaging.support import eventually
from tests.support.guest import REPOSITORY
from tests.support.guest_runner import LIMIT_BYTES, LIMITED, PATIENCE_SECONDS, PLAN, PROVIDER_HOG
from tfcoroner.phrases import size

pytestmark = pytest.mark.guest

BACKEND = "http://127.0.0.1:18500/"
SERVE = "import backend, signal\nwith backend.remote_backend(18500): signal.pause()"
THREE_AND_A_GATE = """
terraform {
  backend "http" {}
}
resource "terraform_data" "a" { count = 3 }
data "local_file" "gate" {
  filename   = "gate"
  depends_on = [terraform_data.a]
}
"""


def page(runner, path):
    status, body = runner.get(path)
    assert status == 200, body
    return body.decode()


def test_a_cgroup_kill_reaches_its_card_on_capacity(runner):
    runner.watch()
    job = runner.job(PROVIDER_HOG).start(PLAN, *LIMITED)
    assert job.wait() == 1
    incident, path = runner.only_incident(), f"/capacity?directory={job.unit}"
    eventually(lambda: "no headroom" in page(runner, path), PATIENCE_SECONDS)

    card = page(runner, path)
    assert f"<dt>Limit</dt><dd>{size(LIMIT_BYTES)}</dd>" in card
    assert int(re.search(r"MemoryMax=(\d+)M", card)[1]) << 20 > LIMIT_BYTES
    runs = page(runner, html.unescape(re.search(r'href="([^"]+)">Its runs', card)[1]))
    assert all(f'href="/incidents/{incident["id"]}"' in text for text in (card, runs))


@pytest.fixture
def backend(runner):
    """A remote state, since core writes a local one after every change."""
    runner.guest.put(REPOSITORY / "tests/support/backend.py", "/srv/backend/backend.py")
    runner.run(
        f"systemd-run --quiet --collect --unit=backend --working-directory=/srv/backend"
        f" python3 -c {shlex.quote(SERVE)}\ncurl --silent --retry 30 --retry-connrefused {BACKEND}"
    )
    yield
    runner.run("systemctl stop backend")


def paste(runner, job, command):
    """As the job's own user, who can read neither the store nor the token. It answers yes to any question."""
    environment = (
        f"PATH=/usr/bin:/bin:/opt/tools/bin HOME={job.folder} CHECKPOINT_DISABLE=1"
        " AWS_EC2_METADATA_DISABLED=true"
    )
    shell = f"cd {job.folder}; runuser -u runner -- env -i {environment} bash -c {shlex.quote(command)} 2>&1"
    result = runner.run(shell, 600, check=False, stdin=b"yes\n")
    return result.status, re.sub(r"\x1b\[[\d;]*m", "", result.stdout)


@pytest.mark.full
@pytest.mark.usefixtures("backend")
def test_an_ordinary_user_recovers_by_pasting_the_pages_commands(runner):
    # The host's `init` cannot reach the guest's backend, so that is added afterwards.
    job = runner.job(THREE_AND_A_GATE.replace('backend "http" {}', ""))
    addresses = "".join(f'{name}address = "{BACKEND}"\n' for name in ("", "lock_", "unlock_"))
    runner.guest.write(f"{job.folder}/main.tf", THREE_AND_A_GATE.replace("{}", f"{{\n{addresses}}}"))
    runner.watch()
    assert paste(runner, job, "terraform init -plugin-dir=/opt/tools/plugins")[0] == 0
    core, _ = job.start("terraform apply -auto-approve -no-color").wait_at_gate()
    runner.run(f"kill -KILL {core}")
    job.open_gate()
    job.wait()
    eventually(lambda: any(one["recovery"]["run_ended"] for one in runner.stored_since()), PATIENCE_SECONDS)
    [incident] = runner.stored_since()
    made = set(re.findall(r"Creation complete .*\[id=([\w-]+)\]", job.output().decode()))
    runner.run(f"cd {job.folder}; rm gate; echo open > gate")

    shown = page(runner, f"/incidents/{incident['id']}")
    bundle = runner.get(re.search(r'href="([^"]+)">Download bundle', shown)[1])[1]
    runner.guest.write(f"{job.folder}/{incident['id']}.tar.gz", bundle)
    steps = re.search(r'(?s)<section id="recovery".*?</section>', shown)[0]
    lock_id = "LOCK_ID"
    for command in map(html.unescape, re.findall(r"(?s)<pre>(.*?)</pre>", steps)):
        status, said = paste(runner, job, command.replace("LOCK_ID", lock_id))
        if lock_id == "LOCK_ID" and (lock := re.search(r"Lock Info:\n.*ID: +(\S+)", said)):
            lock_id = lock[1]
        else:
            assert status == 0, f"{command}\n{said}"

    state = json.loads(runner.run(f"curl --silent {BACKEND}").stdout)
    [resource] = [one for one in state["resources"] if one["type"] == "terraform_data"]
    assert len(made) == 3
    assert {one["attributes"]["id"] for one in resource["instances"]} == made
