import contextlib
import os
import signal

import pytest

from tests.support.daemon import Daemon
from tests.support.run_fixture import RunFixture


@pytest.fixture
def daemon(tmp_path):
    with Daemon(tmp_path / "daemon") as running:
        yield running


@pytest.fixture
def text_daemon(tmp_path):
    """For a test of what a log's text may hold, which an outline would pass without trying."""
    with Daemon(tmp_path / "daemon", log_text="true") as running:
        yield running


@pytest.fixture(scope="module")
def shared_daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("daemon"), max_incidents_per_job=100) as running:
        yield running


@pytest.fixture
def scene(shared_daemon, tmp_path):
    made = RunFixture(shared_daemon, tmp_path)
    yield made
    with contextlib.suppress(ProcessLookupError):
        os.killpg(made.core.pid, signal.SIGKILL)
