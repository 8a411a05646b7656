"""The HTTP server on a free port of loopback, with a client for it."""

import http.client
import socket
import ssl
from contextlib import closing, contextmanager

from tests.support.outlets import idle_metrics
from tfcoroner.outlets.http import HttpServer
from tfcoroner.settings import Settings


class Client:
    def __init__(self, server, state, certificate):
        self.server, self.state = server, state
        self.tls = certificate and ssl.create_default_context(cafile=certificate)
        self.port = int(server.address.rpartition(":")[2])

    def get(self, path, authorization=None, method="GET"):
        """With the default token, unless another header is given."""
        if authorization is None:
            authorization = f"Bearer {(self.state / 'token').read_text().strip()}"
        with closing(self.connection()) as connection:
            connection.request(
                method, path, headers={"Authorization": authorization} if authorization else {}
            )
            response = connection.getresponse()
            response.body = response.read()
        return response

    def connection(self):
        if self.tls:
            return http.client.HTTPSConnection(self.server.address, timeout=60, context=self.tls)
        return http.client.HTTPConnection(self.server.address, timeout=60)

    def socket(self, *, handshake=True):
        plain = socket.create_connection(("127.0.0.1", self.port), timeout=60)
        return self.tls.wrap_socket(plain, server_hostname="127.0.0.1") if self.tls and handshake else plain


@contextmanager
def serving(state, healthy=lambda: True, routes=None, **settings):
    settings = Settings(
        **{"state_dir": str(state), "listen": "127.0.0.1:0"} | {k: str(v) for k, v in settings.items()}
    )
    server = HttpServer(settings, idle_metrics(), healthy, routes or {})
    server.start()
    try:
        yield Client(server, state, settings.tls_cert_file)
    finally:
        server.stop()
