import pytest

from tests.support.live import SimulatedRunner


@pytest.fixture
def bucket(tmp_path):
    (tmp_path / "bucket").mkdir()
    return tmp_path / "bucket"


@pytest.fixture
def runner(bucket):
    return SimulatedRunner(upload_url=bucket.as_uri())
