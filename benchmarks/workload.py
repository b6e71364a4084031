"""The two workloads, and the fleet that the skewed one rolls out to."""

import heapq
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import redis

NO_OP_TENANTS = 1000
NO_OP_STAGES = 3
SKEWED_TENANTS = 300
WINDOW = 50
CHECK_SECONDS = 0.5


def tenants(count: int) -> list[str]:
    return [str(number) for number in range(count)]


def adoption_seconds(tenant: str) -> float:
    return 6 if int(tenant) % 10 == 0 else 1


def ideal_seconds() -> float:
    """The skewed rollout's time if each slot were handed on the moment that its tenant adopted."""
    free_at = [0.0] * WINDOW
    for tenant in tenants(SKEWED_TENANTS):
        heapq.heapreplace(free_at, free_at[0] + adoption_seconds(tenant))
    return max(free_at)


def no_op_plan(count: int) -> dict[str, Any]:
    stages = [{"name": f"stage-{n}", "steps": [{"type": "wait", "duration": 0}]} for n in range(NO_OP_STAGES)]
    return {
        "name": "no-op",
        "version": "1",
        "max_concurrency": count,
        "tenants": tenants(count),
        "stages": stages,
    }


def skewed_plan(version: str, fleet_url: str) -> dict[str, Any]:
    write = {"type": "redis_write", "key": "cfg:{{ tenant.id }}", "value": "{{ plan.version }}"}
    publish = {"type": "publish", "channel": "changed", "message": "{{ tenant.id }} {{ plan.version }}"}
    check = {
        "type": "health_check",
        "url": fleet_url + "/{{ tenant.id }}",
        "interval": CHECK_SECONDS,
        "attempts": 100,
    }
    return {
        "name": "skewed",
        "version": version,
        "max_concurrency": WINDOW,
        "tenants": tenants(SKEWED_TENANTS),
        "stages": [{"name": "switch", "steps": [write, publish]}, {"name": "verify", "steps": [check]}],
    }


class Fleet(ThreadingHTTPServer):
    """Reports a tenant's new version once its adoption time has passed since the message."""

    request_queue_size = 128

    def __init__(self, redis_url: str) -> None:
        super().__init__(("127.0.0.1", 0), _Version)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._heard: dict[str, tuple[str, float]] = {}
        changes: Any = redis.Redis.from_url(redis_url, decode_responses=True).pubsub()
        changes.subscribe(changed=self._hear)
        self._listener = changes.run_in_thread(sleep_time=0.2, daemon=True)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def version(self, tenant: str) -> str:
        version, adopted_at = self._heard.get(tenant, ("old", 0))
        return version if time.monotonic() >= adopted_at else "old"

    def server_close(self) -> None:
        self._listener.stop()
        self._listener.join()
        self.shutdown()
        super().server_close()

    def _hear(self, message: dict[str, str]) -> None:
        tenant, version = message["data"].split()
        self._heard[tenant] = (version, time.monotonic() + adoption_seconds(tenant))


class _Version(BaseHTTPRequestHandler):
    server: Fleet
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_GET(self) -> None:
        body = json.dumps({"version": self.server.version(self.path[1:])}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass
