"""Serves `memory://` with fakeredis on a private socket, so that workers run the same code as on Redis."""

import socket
import tempfile
import threading
from typing import Any

from fakeredis import TcpFakeServer


class _Server(TcpFakeServer):
    # The server has no password, so it must not listen on a port that other users can reach.
    address_family = socket.AF_UNIX
    request_queue_size = 128

    def __init__(self, path: Any) -> None:
        super().__init__(path)
        self.daemon_threads = True
        base: Any = self.RequestHandlerClass

        class Handler(base):  # type: ignore[misc]
            def setup(self) -> None:
                super().setup()
                # The socket does not block, so a reply larger than its buffer needs a writer that waits.
                with self.connection.dup() as waiting:
                    waiting.settimeout(30)
                    self.wfile = self.writer.writer = waiting.makefile("wb")

        self.RequestHandlerClass = Handler

    def get_request(self) -> tuple[socket.socket, Any]:
        # fakeredis tells clients apart by address, and those of a Unix socket have none.
        return super().get_request()[0], ("memory", next(self.client_ids))


class MemoryRedis:
    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="executor-", dir="/tmp")
        path = f"{self._folder.name}/redis.sock"
        self.url = f"unix://{path}"
        self._server = _Server(path)
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
        self._folder.cleanup()
