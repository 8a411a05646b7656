"""The lab's truth: a mock cloud and two mock backends in one server on loopback.

The cloud speaks enough of DigitalOcean's API for the real provider's SSH keys. It gives each object
a new ID and allows equal names, so a blind retry makes duplicates, as it does with a VPC.
"""

import contextlib
import itertools
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

KEYS = "/v2/account/keys"
_CLOUD_EVENTS = {"POST": "create", "PUT": "update", "DELETE": "delete", "GET": "read"}


class Services(ThreadingHTTPServer):
    """`intercept(event, perform)` sees each request, and returns its reply, or None to drop it."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.objects, self.files = {}, {}
        self.intercept = pass_through
        self._ids, self._turn = itertools.count(7001), threading.Lock()

    def handle_error(self, *_):
        """Clients die here on purpose, in the middle of their requests."""

    def make(self, name, public_key):
        number = next(self._ids)
        self.objects[str(number)] = {"id": number, "name": name, "public_key": public_key, "fingerprint": ""}
        return self.objects[str(number)]

    @property
    def is_locked(self):
        return any(name.endswith("lock") for name in list(self.files))

    def answer(self, method, target, headers, body):
        url = urlsplit(target)
        path = unquote(url.path)
        if path.startswith(KEYS):
            event, act = _CLOUD_EVENTS[method], lambda: self._cloud(method, path[len(KEYS) + 1 :], body)
        elif path == "/provisioner":
            event, act = "provision", lambda: (200, b"")
        elif path.rstrip("/") == "/states":
            event, act = "list", lambda: self._listing(parse_qs(url.query).get("prefix", [""])[0])
        else:
            is_exclusive = method == "LOCK" or "If-None-Match" in headers
            method = {"LOCK": "PUT", "POST": "PUT", "UNLOCK": "DELETE"}.get(method, method)
            writing = "lock" if path.endswith("lock") else "save"
            event = {"PUT": writing, "DELETE": "unlock"}.get(method, "fetch")
            act = lambda: self._file(method, path, body, is_exclusive)  # noqa: E731

        def perform():
            with self._turn:
                return act()

        return self.intercept(event, perform)

    def _cloud(self, method, key, body):
        if method == "POST":
            return 201, json.dumps({"ssh_key": self.make(**json.loads(body))}).encode()
        if key not in self.objects:
            return 404, b'{"id": "not_found", "message": "No such key."}'
        if method == "DELETE":
            del self.objects[key]
            return 204, b""
        if method == "PUT":
            self.objects[key]["name"] = json.loads(body)["name"]
        return 200, json.dumps({"ssh_key": self.objects[key]}).encode()

    def _file(self, method, path, body, is_exclusive):
        if method == "DELETE":
            self.files.pop(path, None)
            return 200, b""
        if method != "PUT":
            return (200, self.files[path]) if path in self.files else (404, _s3_error("NoSuchKey"))
        if is_exclusive and path in self.files:
            return (423, self.files[path]) if path == "/http.lock" else (412, _s3_error("PreconditionFailed"))
        self.files[path] = body
        return 200, b""

    def _listing(self, prefix):
        names = (path.removeprefix("/states/") for path in self.files)
        keys = "".join(f"<Contents><Key>{name}</Key></Contents>" for name in names if name.startswith(prefix))
        return 200, f"<ListBucketResult>{keys}</ListBucketResult>".encode()


def pass_through(_event, perform):
    return perform()


def _s3_error(code):
    return f"<Error><Code>{code}</Code></Error>".encode()


DENIED = 403, _s3_error("ExpiredToken")
REJECTED = 422, b'{"id": "unprocessable_entity", "message": "The key is not valid."}'


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if reply := self.server.answer(self.command, self.path, self.headers, body):
            self.send_response(reply[0])
            self.send_header("Content-Length", str(len(reply[1])))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(reply[1])

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = do_LOCK = do_UNLOCK = _serve  # noqa: N815

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving():
    with Services() as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
