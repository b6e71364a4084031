"""An example gateway: it hears of a new route over Redis, adopts it a moment later, and reports it."""

import json
import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote

import redis

_FIRST_ROUTE = {"unit": "blue", "version": "41"}


class Gateway(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, redis_url: str) -> None:
        super().__init__(("127.0.0.1", 0), _Health)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._routes: dict[str, dict[str, str]] = {}
        self._redis = redis.Redis.from_url(redis_url, decode_responses=True)
        changes: Any = self._redis.pubsub()
        changes.subscribe(**{"demo:route-changed": self._heard})
        changes.run_in_thread(sleep_time=0.2, daemon=True)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def route(self, tenant: str) -> dict[str, str]:
        return self._routes.get(tenant, _FIRST_ROUTE)

    def _heard(self, message: dict[str, str]) -> None:
        threading.Timer(random.uniform(0.2, 1.0), self._adopt, [message["data"]]).start()

    def _adopt(self, tenant: str) -> None:
        self._routes[tenant] = json.loads(str(self._redis.get(f"demo:route:{tenant}")))


class _Health(BaseHTTPRequestHandler):
    server: Gateway
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_GET(self) -> None:
        body = json.dumps(self.server.route(unquote(self.path.removeprefix("/health/")))).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass
