"""The target is the HTTP server that plans change. It logs each request, and misbehaves on demand.

It honours Idempotency-Key as the IETF draft says. A repeat gets 409 while the first request with its key is
running, and the first request's answer after that.
"""

import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote

from chaos.evidence import Request
from chaos.gateway import Gateway

# The time-out that plans set on a request.
TIMEOUT_SECONDS = 3
# The sender starts timing a request a little before the target does.
_STALLED_SECONDS = TIMEOUT_SECONDS - 0.2
# The delays of a slow target. The longest also outlasts the step's retries.
_SLOW_SECONDS = (0.2, 0.5, TIMEOUT_SECONDS + 0.5, TIMEOUT_SECONDS + 3)
_CATCH_SECONDS = 20


class Mood(Enum):
    WELL = auto()
    SLOW = auto()
    FLAKY = auto()


@dataclass(eq=False)
class _Trap:
    wanted: Callable[[Request], bool]
    caught: Request | None = None
    sprung: threading.Event = field(default_factory=threading.Event)
    opened: threading.Event = field(default_factory=threading.Event)


class Target(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, seed: int, gateway: Gateway) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.gateway = gateway
        self.log: list[Request] = []
        self.mood = Mood.WELL
        # The number of requests that were delayed or failed because of `mood`.
        self.spoilt = 0
        self._random = random.Random(seed)
        self._refused: set[tuple[str, str]] = set()
        self._traps: list[_Trap] = []
        # When the request with each idempotency key took effect, or None while it is running.
        self._effect_times: dict[str, float | None] = {}
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    @property
    def idle(self) -> bool:
        with self._lock:
            return None not in self._effect_times.values()

    @contextmanager
    def catch(
        self, wanted: Callable[[Request], bool], bait: Callable[[], object] = lambda: None
    ) -> Iterator[Request | None]:
        """Delays the effect and the answer of the next wanted request until the block ends.

        Calls `bait` once the trap is set. Yields the request, or None if none came in time.
        """
        self._traps.append(trap := _Trap(wanted))
        try:
            bait()
            trap.sprung.wait(_CATCH_SECONDS)
            yield trap.caught
        finally:
            with self._lock:
                self._traps.remove(trap)
            trap.opened.set()

    def answer(self, request: Request, refuses: bool) -> int:
        with self._lock:
            request, position = self._judge(request, refuses), len(self.log)
            self.log.append(request)
            if request.status not in (200, 0) or request.took_effect:
                return request.status
            self._effect_times[request.key] = None
            if trap := next((trap for trap in self._traps if not trap.caught and trap.wanted(request)), None):
                trap.caught = request
                trap.sprung.set()
            slow = self.mood is Mood.SLOW
            self.spoilt += slow
        if trap:
            trap.opened.wait()
        time.sleep(self._random.choice(_SLOW_SECONDS) if slow else self._random.uniform(0.005, 0.06))
        with self._lock:
            self._effect_times[request.key] = now = time.time()
            self.log[position] = replace(
                request, took_effect=now, stalled=now - request.at > _STALLED_SECONDS
            )
        return request.status

    def _judge(self, request: Request, refuses: bool) -> Request:
        if request.key in self._effect_times:
            took_effect = self._effect_times[request.key]
            return replace(request, status=200 if took_effect else 409, took_effect=took_effect)
        if refuses and (request.plan, request.tenant) not in self._refused:
            # Refuse each Task only once, so that a retry can succeed.
            self._refused.add((request.plan, request.tenant))
            return replace(request, status=400)
        if self.mood is Mood.FLAKY and self._random.random() < 0.5:
            self.spoilt += 1
            # Status 0 hangs up, but only after the request has taken effect.
            return replace(request, status=self._random.choice([0, 429, 500, 503]))
        return request

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Target

    def handle(self) -> None:
        with suppress(ConnectionError):  # Workers are killed in mid-request.
            super().handle()

    def do_GET(self) -> None:
        value = self.server.gateway.serve(unquote(self.path[1:]))
        self._reply(404 if value is None else 200, value or "")

    def do_POST(self) -> None:
        headers, (_, plan, tenant) = self.headers, self.path.split("/")
        request = Request(
            at=time.time(),
            plan=plan,
            tenant=tenant,
            unit=headers["Unit"],
            step=headers["Step"],
            worker=headers["Worker"],
            key=headers["Idempotency-Key"],
            label=headers["Label"],
        )
        if status := self.server.answer(request, refuses=headers["Refuses"] == request.unit):
            self._reply(status)
        else:
            self.close_connection = True

    def _reply(self, status: int, body: str = "") -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *arguments: Any) -> None:
        pass
