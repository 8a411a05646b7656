"""A provider that meets the job's limit on threads is no provider's bug."""

import os

from tests.support import toolchain
from tests.support.users import as_user

READS = 30
CONFIG = f'data "local_file" "a" {{\n count = {READS}\n filename = "fifo"\n}}\n'


def test_a_provider_that_dies_under_a_limit_on_threads_goes_to_whoever_runs_the_runner(job):
    # The limit counts all of a user's threads, so this user is no other test's.
    job.user = as_user(62000 + os.getpid() % 1000)
    (real,) = toolchain.plugin_dir().glob("registry.terraform.io/*/local/*/*/terraform-provider-*")
    plugin = job.path / "plugins" / real.relative_to(toolchain.plugin_dir())
    plugin.parent.mkdir(parents=True)
    # Only the provider has the limit, so core cannot be the first to meet it.
    plugin.write_text(f"#!/bin/sh\nexec prlimit --nproc=24 {real}\n")
    plugin.chmod(0o755)
    # Each read holds a thread, since nothing ever opens the FIFO for writing.
    os.mkfifo(job.path / "fifo")
    workspace = job.workspace(CONFIG, plugin_dir=job.path / "plugins")
    workspace.run("plan", f"-parallelism={READS}", prefix=job.wrapper(), env={"GOMAXPROCS": "1"}, **job.user)

    incident = job.incident()
    assert (incident["cause"], incident["victim"]["provider"]) == ("runtime_fatal", "local")
    assert (incident["layer"], incident["panic"]["kind"]) == ("environment", "thread_limit")
    report = job.bundle["report.md"].decode()
    assert "whoever runs the runner" in report
    assert "tracker" not in report
