"""Real runs that end in every ordinary way. TFCORONER_TEST_RUNS sets how many each agent sees."""

import contextlib
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.daemon import HOST_SAFE, TFCORONER, Daemon, wait_for
from tests.support.live import fall_silent
from tests.support.workspace import APPLY, Workspace

RUNS = int(os.environ.get("TFCORONER_TEST_RUNS", "10"))
CONFIG = 'resource "terraform_data" "a" {\n  provisioner "local-exec" { command = "touch began; %s" }\n}\n'
ENDS = ("exit 0", "exit 1", signal.SIGINT, signal.SIGTERM, signal.SIGKILL)


@pytest.mark.full
@pytest.mark.parametrize("agent", ["run", "daemon"])
def test_no_healthy_failed_or_cancelled_run_is_left_as_lost(tmp_path, bucket, runner, agent):
    prefix = (*TFCORONER, "run", *HOST_SAFE, "--") if agent == "run" else ()

    def begun():
        return list(bucket.glob("v1/live/index/*/*_begun.json"))

    def job(number):
        end = ENDS[number % len(ENDS)]
        script = f"timeout --foreground 120 sh -c 'until test -e go; do sleep 0.2; done'; {end}"
        workspace = Workspace(tmp_path / str(number), CONFIG % script, init=False)
        settings = {
            "TFCORONER_UPLOAD_URL": bucket.as_uri(),
            "TFCORONER_STATE_DIR": str(workspace.path / "state"),
        }
        process = workspace.start(
            *APPLY, prefix=prefix, env=settings, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        wait_for((workspace.path / "began").exists)
        # The others race their first record.
        if number % 4:
            wait_for(lambda: any(f'"{workspace.path}"' in path.read_text() for path in begun()))
        if isinstance(end, str):
            (workspace.path / "go").touch()
        else:
            os.killpg(process.pid, end)
        assert b"tfcoroner: warning" not in process.communicate(timeout=120)[0]

    with contextlib.ExitStack() as running:
        daemon = None if prefix else running.enter_context(Daemon(tmp_path, upload_url=bucket.as_uri()))
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(job, range(RUNS)))
        if daemon:
            assert daemon.cli("flush").returncode == 0
            daemon.stop(signal.SIGKILL)
    fall_silent(bucket)
    print(f"{len(begun())} of {RUNS} runs lasted long enough to write a record.")
    assert "runner_lost" not in {one.cause for one in runner.reader().page(limit=1000).incidents}
