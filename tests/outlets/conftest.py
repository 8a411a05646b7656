import os

import pytest

from tests.support.outlets import Receiver, make_certificate
from tests.support.serving import serving


@pytest.fixture(autouse=True)
def _no_ambient_credentials_or_proxies(monkeypatch):
    for name in os.environ:
        if name.startswith(("AWS_", "GOOGLE_", "AZURE_", "CREDENTIALS_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def receiver():
    with Receiver() as running:
        yield running


@pytest.fixture
def short_pauses(monkeypatch):
    monkeypatch.setattr("tfcoroner.outlets.delivery.courier.FIRST_PAUSE_SECONDS", 0.02)
    monkeypatch.setattr("tfcoroner.outlets.delivery.courier._SECOND_LOOK_SECONDS", 0.02)


@pytest.fixture
def client(tmp_path):
    with serving(tmp_path) as running:
        yield running


@pytest.fixture(params=["plain", "tls"])
def either(request, tmp_path, certificate):
    tls = {"tls_cert_file": certificate[0], "tls_key_file": certificate[1]} if request.param == "tls" else {}
    with serving(tmp_path, **tls) as running:
        yield running
