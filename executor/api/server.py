"""Runs the app on a socket, for `executor serve` and `executor up`."""

import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from executor.access.tokens import digest_of, new_secret
from executor.api.app import build_app
from executor.api.callers import Site
from executor.client.system import LazySystem

_GRACE_SECONDS = 10
# After each round trip to Redis, an action can wait this long for a CPU-bound thread to release the
# interpreter lock. Python's default is 5 ms.
_SWITCH_SECONDS = 0.001


class Server:
    def __init__(self, lazy: LazySystem, listener: socket.socket, flower_url: str | None) -> None:
        self._listener = listener
        self._site = Site(lazy, flower_url, stopping=lambda: self._uvicorn.should_exit)
        config = uvicorn.Config(
            build_app(self._site), log_config=None, access_log=False, timeout_graceful_shutdown=_GRACE_SECONDS
        )
        self._uvicorn: uvicorn.Server = uvicorn.Server(config)

    @property
    def url(self) -> str:
        host, port, *_ = self._listener.getsockname()
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    def sign_in_link(self) -> str:
        """Returns a link with an admin's token. The token is not stored, so it ends with this process."""
        secret = new_secret()
        self._site.up_token_digest = digest_of(secret)
        return f"{self.url}/sign-in?token={secret}"

    def run(self) -> None:
        sys.setswitchinterval(_SWITCH_SECONDS)
        self._uvicorn.run([self._listener])

    @contextmanager
    def in_background(self) -> Iterator[None]:
        thread = threading.Thread(target=self.run, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._uvicorn.should_exit = True
            thread.join()
