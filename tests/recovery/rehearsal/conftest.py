import pytest

from tests.recovery.rehearsal.module import Module


@pytest.fixture
def module(pipeline, backend):
    return Module(pipeline, backend)
