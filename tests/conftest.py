import signal

import pytest
from hypothesis import settings

pytest_plugins = ["tests.support.purity"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")

# `&` and `nohup` start the suite with these ignored, and every job that a test starts would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`make test-full` runs these two groups side by side. A third would starve the emulated guest."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group("guest" if item.get_closest_marker("guest") else "host"))


@pytest.fixture(scope="session")
def public():
    from tests.support.users import public_folder

    with public_folder() as folder:
        yield folder


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    from tests.support.seaweedfs import SeaweedFS

    server = SeaweedFS(tmp_path_factory.mktemp("s3"))
    try:
        server.start()
        yield server
    finally:
        server.stop()
