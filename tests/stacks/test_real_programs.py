"""The reader on every core and provider that the tests use."""

import contextlib
import json
import os
import signal
import subprocess
import time

import psutil
import pytest

from tests.support import toolchain
from tests.support.cloud import AWS
from tests.support.daemon import descendants, wait_for
from tests.support.go_programs import parked_in_dump, parked_in_reading, parked_provider, reader_of
from tests.support.run_fixture import BINARIES
from tests.support.workspace import APPLY, Workspace
from tfcoroner.stacks.reading import NoStacksError

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]

# These wake by themselves, or for the signal that asks for the dump.
WAKING = ("runtime.gcBgMarkWorker", "runtime.bgsweep", "runtime.bgscavenge", "runtime.forcegchelper")


def assert_equal_to_its_dump(pid, dump):
    reader, readings = reader_of(pid), [None]

    def has_settled():
        reading = reader.read()
        readings.append(parked_in_reading(reading))
        return len(readings[-1]) == len(reading.goroutines) and readings[-5:] == [readings[-1]] * 5

    wait_for(has_settled)
    os.kill(pid, signal.SIGQUIT)
    ours, theirs = (
        {number: frames for number, frames in stacks.items() if not any(one[0] in WAKING for one in frames)}
        for stacks in (readings[-1], parked_in_dump(dump()))
    )
    assert len(theirs) > 4
    assert ours == theirs
    print(f"{len(ours)} goroutines, {sum(map(len, ours.values()))} frames")


@pytest.mark.parametrize("tool", BINARIES)
def test_a_core_has_the_frames_that_go_itself_prints(tmp_path, tool):
    workspace = Workspace(tmp_path, 'variable "a" {}\n', BINARIES[tool](), init=False)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with workspace.start("plan", "-no-color", env={"GOTRACEBACK": "system"}, **pipes) as core:
        try:
            assert b"var.a\n" in iter(core.stdout.readline, b"")
            if tool == "0.13.7":
                with pytest.raises(NoStacksError, match=r"built with a Go older than 1\.18"):
                    reader_of(core.pid).read()
            else:
                assert_equal_to_its_dump(core.pid, lambda: core.stderr.read().decode())
        finally:
            os.killpg(core.pid, signal.SIGKILL)


@pytest.mark.parametrize("provider", [*toolchain.PROVIDERS, *AWS])
def test_a_provider_has_the_frames_that_go_itself_prints(tmp_path, provider):
    with parked_provider(provider, tmp_path) as process:
        assert_equal_to_its_dump(process.pid, (lambda: process.wait() and (tmp_path / "errors").read_text()))


@pytest.mark.parametrize("tool", ["1.15.5", "tofu"])
def test_an_apply_that_is_read_20_times_a_second_gives_the_same_result(tmp_path, tool):
    config = """
        resource "time_sleep" "a" { create_duration = "2s" }
        resource "local_file" "a" {
          count    = 100
          filename = "out/${count.index}"
          content  = sha256(count.index)
        }
    """

    def apply(name, *, read):
        workspace, readers, looks = Workspace(tmp_path / name, config, BINARIES[tool]()), {}, 0
        core, started = workspace.start(*APPLY, stdout=subprocess.DEVNULL), time.monotonic()
        while read and core.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                for pid in core.pid, *(one.pid for one in descendants(core, "terraform-provider")):
                    # It may be starting or ending.
                    with contextlib.suppress(NoStacksError, AttributeError):
                        looks += bool(readers.setdefault(pid, reader_of(pid)).read())
            time.sleep(0.05 - (time.monotonic() - started) % 0.05)
        assert core.wait() == 0
        print(f"{name}: {looks} looks in {time.monotonic() - started:.1f} s")
        assert looks > 20 or not read
        state = json.loads((workspace.path / "terraform.tfstate").read_text())
        kept = [one["instances"] for one in state["resources"] if one["type"] == "local_file"]
        return (
            len(state["resources"]),
            kept,
            {one.name: one.read_text() for one in workspace.path.glob("out/*")},
        )

    unread = apply("unread", read=False)
    assert len(unread[2]) == 100
    assert apply("read", read=True) == unread
