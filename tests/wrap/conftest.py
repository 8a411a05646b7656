import pytest

from tests.support.backend import remote_backend
from tests.support.daemon import HOST_SAFE, TFCORONER
from tests.support.users import as_ordinary_user
from tests.wrap.jobs import Job


@pytest.fixture
def job(public, tmp_path, request):
    privileged = getattr(request, "param", None) == "privileged"
    made = Job(public, tmp_path.name, {} if privileged else as_ordinary_user())
    yield made
    made.stop()


@pytest.fixture
def wrapper(tmp_path):
    return *TFCORONER, "run", *HOST_SAFE, "--state-dir", str(tmp_path / "state"), "--"


@pytest.fixture
def backend():
    with remote_backend() as server:
        yield server
