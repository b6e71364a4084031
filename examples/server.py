"""Defines the servers that stand in for real systems in the examples."""

import json
import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote

import redis


@dataclass(frozen=True)
class Call:
    method: str
    path: str
    body: Any
    idempotency_key: str | None


@dataclass(frozen=True)
class Reply:
    # Bytes are sent as they are, and anything else as JSON.
    body: object
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


class JsonServer(ThreadingHTTPServer, ABC):
    request_queue_size = 128

    def __init__(self, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    @abstractmethod
    def answer(self, call: Call) -> Reply: ...

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()


class ConfigServer(JsonServer):
    """Hears of changes on a Redis channel, and reports its config at `/health/TENANT`."""

    down = False

    def __init__(self, redis_url: str, channel: str) -> None:
        super().__init__()
        self.redis = redis.Redis.from_url(redis_url, decode_responses=True)
        changes: Any = self.redis.pubsub()
        changes.subscribe(**{channel: lambda message: self.hear(message["data"])})
        self._listener = changes.run_in_thread(sleep_time=0.2, daemon=True)

    @abstractmethod
    def hear(self, message: str) -> None: ...

    @abstractmethod
    def config(self, tenant: str) -> dict[str, str]: ...

    def answer(self, call: Call) -> Reply:
        return Reply("down", 503) if self.down else Reply(self.config(call.path.removeprefix("/health/")))

    def server_close(self) -> None:
        self._listener.stop()
        self._listener.join()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    server: JsonServer
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_GET(self) -> None:
        sent = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        reply = self.server.answer(
            Call(self.command, unquote(self.path), sent, self.headers["Idempotency-Key"])
        )
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in {"Content-Length": str(len(body)), **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, format: str, *args: object) -> None:
        pass
