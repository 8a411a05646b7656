"""The command that rehearses a recovery works for the reader of each outlet, with only what that one has."""

import html
import os
import re
import tarfile

import pytest

from tests.recovery.pipeline import APPLY, RUN, Pipeline
from tests.support.workspace import SLOW_CALL

CONFIG = 'resource "random_uuid" "a" {}\n' + SLOW_CALL % 600


@pytest.mark.full
def test_each_reader_can_run_the_command_that_it_is_given(stack, tmp_path, backend):
    job, reader = Pipeline(tmp_path / "job"), Pipeline(tmp_path / "reader")
    stack.callback(job.close)
    for one in job, reader:
        one.add("net", backend.config + CONFIG)
    job.start(f"{RUN} -- terraform -chdir=net {APPLY}")
    job.wait_until(lambda log: "Creation complete" in log and log.count("Creating...") == 2)
    job.cores()[0].kill()
    job.wait()
    incident, store = job.incidents()[0]["id"], job.env["TFCORONER_STATE_DIR"]
    job.output(f"tfcoroner bundle -o {reader.checkout}/{incident}.tar.gz")
    with tarfile.open(reader.checkout / f"{incident}.tar.gz") as bundle:
        [page] = [bundle.extractfile(one).read() for one in bundle if one.name.endswith("report.html")]

    outlets = {
        "page": html.unescape(re.sub("</?pre>", "\n", page.decode())),
        "job's log": job.log.replace("--log JOB_LOG", f"--log {job.log_path}"),
        "show": reader.output(f"tfcoroner show --state-dir {store}"),
        "sudo": reader.output(f"SUDO_USER=someone tfcoroner recover --state-dir {store}"),
    }
    for name, text in outlets.items():
        command = re.search(r"(?m)^ *((?:sudo |tfcoroner ).*--check .*)", text)[1]
        assert command.startswith("sudo ") == (name == "sudo" and os.geteuid() == 0)
        reader.output(f'sudo() {{ "$@"; }}; {command}')
        imports = reader.checkout / "net/recovered.tf"
        assert "random_uuid.a" in imports.read_text(), name
        imports.unlink()
