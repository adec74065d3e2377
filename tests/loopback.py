"""HTTP servers on loopback, in threads of the test's process."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    """A subclass writes `answer`, which is called for every method. Each reply ends its connection."""

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers["content-length"] or 0))
        with suppress(ConnectionError):
            self.answer()

    do_POST = do_PATCH = do_DELETE = do_GET

    def reply(self, content, status=200, headers=None):
        """Anything but bytes goes as JSON."""
        is_raw = isinstance(content, bytes)
        body = content if is_raw else json.dumps(content).encode()
        kind = "text/plain" if is_raw else "application/json"
        self.begin(status, {"Content-Type": kind, "Content-Length": len(body), **(headers or {})})
        self.wfile.write(body)

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *args):
        pass


@contextmanager
def serving(handler):
    """Gives the server's URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
