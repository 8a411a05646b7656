"""A proxy on loopback in front of moto. It notes each request, and can withhold the replies to some."""

import contextlib
import http.client
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

_READS = ("Get", "List", "Describe", "HEAD ", "GET ")
_QUEUE_URL = re.compile(rb'http://127\.0\.0\.1:\d+(?=/\d{12}/[\w.-]+")')


class _Handler(BaseHTTPRequestHandler):
    def _forward(self):
        proxy, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        form = re.search(rb"(?:^|&)Action=(\w+)", body)
        target = self.headers.get("X-Amz-Target", "").rpartition(".")[2]
        action = target or (form and form[1].decode()) or f"{self.command} {self.path}"
        proxy.actions.append(action)
        with contextlib.closing(http.client.HTTPConnection(proxy.moto, timeout=300)) as moto:
            moto.request(self.command, self.path, body, dict(self.headers))
            reply = moto.getresponse()
            content = reply.read()
        if action in proxy.withheld:
            proxy.waiting.append(action)
            proxy.closing.wait()
            return
        # The provider imports a queue only by a URL of the real form.
        content = _QUEUE_URL.sub(b"https://sqs.us-east-1.amazonaws.com", content)
        headers = {name.lower(): value for name, value in reply.getheaders()}
        if self.command != "HEAD":
            headers |= {"content-length": str(len(content))}
        self.send_response_only(reply.status)
        for name, value in headers.items():
            if name not in ("transfer-encoding", "x-amz-crc32"):
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = _forward  # noqa: N815

    def log_message(self, *_):
        pass


class CloudProxy(ThreadingHTTPServer):
    """moto performs each action in `withheld`, but its client never hears of it. `waiting` lists them."""

    request_queue_size = 128

    def __init__(self, cloud):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.moto, self.url = urlsplit(cloud.url).netloc, f"http://127.0.0.1:{self.server_port}"
        self.actions, self.withheld, self.waiting = [], set(), []
        self.closing = threading.Event()
        # Some services put a prefix on the endpoint's host, and only a proxy keeps those on loopback.
        self.env = cloud.env | dict.fromkeys(("AWS_ENDPOINT_URL", "HTTP_PROXY", "HTTPS_PROXY"), self.url)

    def handle_error(self, *_):
        """Clients are killed here on purpose."""

    @property
    def writes(self):
        return [action for action in self.actions if not action.startswith(_READS)]


@contextlib.contextmanager
def cloud_proxy(cloud):
    with CloudProxy(cloud) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.closing.set()
            proxy.shutdown()
