"""The machine goes off in the middle of an apply whose output only eBPF can see."""

import pytest

from tests.support.daemon import wait_for
from tests.support.guest import HOST_ADDRESS, Machine, another_guest
from tests.support.guest_runner import Runner, install
from tfcoroner.recording.fleet import FleetReader
from tfcoroner.recording.next_run import read_recovery
from tfcoroner.settings import Settings
from tfcoroner.store.query import Filters

pytestmark = [pytest.mark.guest, pytest.mark.full]

CONFIG = """
resource "time_static" "first" {}
resource "time_sleep" "wait" {
  create_duration = "1h"
  depends_on      = [time_static.first]
}
"""


def test_another_machine_lists_the_run_and_its_changes(s3):
    port = int(s3.endpoint.rpartition(":")[2])
    reader = FleetReader(Settings(**s3.settings("power-cut")))
    with another_guest(Machine(host_port=port)) as guest:
        install(guest)
        guest.run(
            "modprobe virtio_net; busybox ip address add 10.0.2.15/24 dev eth0; busybox ip link set eth0 up"
        )
        guest.write("/etc/tfcoroner/keys", s3.keys_file.read_text())
        guest.write(
            "/etc/tfcoroner/config.toml",
            f'upload_url = "s3://fleet/power-cut"\nupload_endpoint = "http://{HOST_ADDRESS}:{port}"\n'
            'upload_credentials_file = "/etc/tfcoroner/keys"\nheartbeat_seconds = 3\n',
        )
        guest.run("systemctl restart tfcoroner")
        Runner(guest).job(CONFIG).start("terraform apply -auto-approve")
        wait_for(
            lambda: any(
                change.address == "time_sleep.wait"
                for run in reader.open_runs(Filters())
                for change in run.last.changes.unfinished
            ),
            600,
        )
    (incident,) = wait_for(lambda: reader.page().incidents)
    assert incident.cause == "runner_lost"
    assert [(one.address, one.status, bool(one.id)) for one in read_recovery(incident, reader).changes] == [
        ("time_static.first", "finished", True),
        ("time_sleep.wait", "unfinished", False),
    ]
