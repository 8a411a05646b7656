"""A remote state with locking, as Terraform's `http` backend speaks it, on loopback."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def _answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server, status, reply = self.server, 200, b""
        server.methods.append(self.command)
        if (self.command == "POST" and server.withholds_writes) or server.withholds_all:
            server.closing.wait()
            return
        if self.command == "GET":
            status, reply = (200, server.state) if server.state else (404, b"")
        elif self.command == "POST" and server.is_read_only:
            status = 403
        elif self.command == "POST":
            server.state = body
        elif self.command == "LOCK" and server.lock:
            status, reply = 423, server.lock
        else:
            server.lock = body if self.command == "LOCK" else None
        self.send_response(status)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_POST = do_LOCK = do_UNLOCK = _answer  # noqa: N815

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def remote_backend(port=0):
    """The server has `state`, `lock`, the `methods` it got, and the `config` that uses it.

    It refuses each write while it `is_read_only`, and never answers one while it `withholds_writes`.
    It answers no request while it `withholds_all`.
    """
    with ThreadingHTTPServer(("127.0.0.1", port), _Handler) as server:
        server.state = server.lock = None
        server.is_read_only, server.methods = False, []
        server.withholds_writes = server.withholds_all = False
        server.closing = threading.Event()
        url = f"http://127.0.0.1:{server.server_port}/"
        addresses = "".join(f'    {name}address = "{url}"\n' for name in ("", "lock_", "unlock_"))
        server.config = f'terraform {{\n  backend "http" {{\n{addresses}  }}\n}}\n'
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()
