"""A server that hears of changes on a Redis channel, and reports its config at `/health/TENANT`."""

import json
import threading
from abc import ABC, abstractmethod
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote

import redis


class ConfigServer(ThreadingHTTPServer, ABC):
    request_queue_size = 128
    down = False

    def __init__(self, redis_url: str, channel: str) -> None:
        super().__init__(("127.0.0.1", 0), _Health)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.redis = redis.Redis.from_url(redis_url, decode_responses=True)
        changes: Any = self.redis.pubsub()
        changes.subscribe(**{channel: lambda message: self.hear(message["data"])})
        self._listener = changes.run_in_thread(sleep_time=0.2, daemon=True)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    @abstractmethod
    def hear(self, message: str) -> None: ...

    @abstractmethod
    def config(self, tenant: str) -> dict[str, str]: ...

    def server_close(self) -> None:
        self._listener.stop()
        self._listener.join()
        self.shutdown()
        super().server_close()


class _Health(BaseHTTPRequestHandler):
    server: ConfigServer
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_GET(self) -> None:
        tenant, down = unquote(self.path.removeprefix("/health/")), self.server.down
        body = b"" if down else json.dumps(self.server.config(tenant)).encode()
        self.send_response(503 if down else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass
