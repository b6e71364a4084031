"""Runs an HTTP server that answers as a test tells it to, and records the requests that reach it."""

import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Seen:
    method: str
    path: str
    headers: dict
    body: bytes
    at: float = field(default_factory=time.monotonic)

    @property
    def key(self):
        return self.headers.get("idempotency-key")


@dataclass
class Reply:
    status: int = 200
    body: object = field(default_factory=dict)
    headers: dict = field(default_factory=dict)


HANG_UP = Reply(status=0)


class Target(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seen = []
        self._routes, self._gates = {}, []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def on(self, prefix, *replies):
        """Sets a prefix's replies. Each is a Reply, or a function of the request. The last one repeats."""
        self._routes[prefix] = list(replies)

    def forget(self):
        self.seen, self._routes = [], {}

    def hold(self, prefix, times=None):
        """Leaves requests (only the first `times`, if given) unanswered until the returned event is set."""
        gate = threading.Event()
        self._gates.append(gate)

        def held(_):
            gate.wait(120)
            return Reply()

        self.on(prefix, *([held] * times + [Reply()] if times else [held]))
        return gate

    def requests(self, prefix="/"):
        return [seen for seen in self.seen if seen.path.startswith(prefix)]

    def paths(self, prefix="/"):
        return [seen.path for seen in self.requests(prefix)]

    def answer(self, seen):
        self.seen.append(seen)
        replies = next(
            (replies for prefix, replies in self._routes.items() if seen.path.startswith(prefix)), [Reply()]
        )
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        return reply(seen) if callable(reply) else reply

    def server_close(self):
        for gate in self._gates:
            gate.set()
        self.shutdown()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # Tests kill the other end.
            super().handle()

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.answer(Seen(self.command, self.path, headers, body))
        if reply is HANG_UP:
            self.close_connection = True
            return
        self.send_response(reply.status)
        content = reply.body if isinstance(reply.body, bytes) else None
        if content is None and not callable(reply.body):
            content = json.dumps(reply.body).encode()
        for name, value in {"Content-Length": len(content or ""), **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        for part in reply.body() if content is None else [content]:
            self.wfile.write(part)

    do_POST = do_PUT = do_DELETE = do_GET

    def log_message(self, *arguments):
        pass
