"""A script's apply is killed while a part of `run` is held up, as on a machine that thrashes."""

import signal

import psutil
import pytest

from tests.recovery.pipeline import APPLY, RUN
from tests.support.daemon import descendants, freeze, wait_for

CONFIG = """
resource "terraform_data" "gate" {
  provisioner "local-exec" { command = "touch ready; until [ -e go ]; do sleep 0.02; done" }
}
resource "terraform_data" "late" {
  depends_on = [terraform_data.gate]
  provisioner "local-exec" { command = "touch begun; exec sleep 600" }
}
"""
CORE = f"terraform -chdir=net {APPLY}"
RETRY = f"{CORE} -lock-timeout=600s"


@pytest.mark.parametrize("held_up", ["relay", "analysis"])
@pytest.mark.parametrize("retry", [f"exec {RETRY}", f"{RETRY}; exit 1"], ids=["exec", "fork"])
def test_its_last_change_is_listed_though_it_is_read_after_the_retry_began(pipeline, backend, held_up, retry):
    pipeline.add("net", backend.config + CONFIG)
    folder = pipeline.checkout / "net"
    pipeline.start(f"{RUN} -- bash -c '{CORE} || {retry}'")
    wait_for((folder / "ready").exists)
    pipeline.wait_until_watched()
    [first], [analysis] = pipeline.cores(), descendants(pipeline.job, "tfcoroner")
    part = analysis if held_up == "analysis" else psutil.Process(pipeline.job.pid)

    freeze(part)
    (folder / "go").touch()
    wait_for((folder / "begun").exists)
    first.kill()
    first.wait(60)
    second = wait_for(pipeline.cores, what="the retry")[0]
    part.send_signal(signal.SIGCONT)
    pipeline.wait_until(lambda log: "Acquiring state lock" in log)
    second.send_signal(signal.SIGINT)
    pipeline.wait()

    [killed] = (one for one in pipeline.incidents() if one["cause"] == "killed")
    changes = pipeline.json(f"recover {killed['id']}")["changes"]
    assert ("terraform_data.late", "unfinished") in [(one["address"], one["status"]) for one in changes]
