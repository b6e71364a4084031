"""This example gateway hears of a new route over Redis, adopts it a moment later, and reports it."""

import json
import random
import threading

from examples.server import ConfigServer

FIRST_ROUTE = {"unit": "blue", "version": "41"}


class Gateway(ConfigServer):
    def __init__(self, redis_url: str) -> None:
        self._routes: dict[str, dict[str, str]] = {}
        self.deaf_to: set[str] = set()
        super().__init__(redis_url, "demo:route-changed")

    def config(self, tenant: str) -> dict[str, str]:
        return self._routes.get(tenant, FIRST_ROUTE)

    def hear(self, message: str) -> None:
        if message not in self.deaf_to:
            threading.Timer(random.uniform(0.2, 1.0), self._adopt, [message]).start()

    def _adopt(self, tenant: str) -> None:
        stored = self.redis.get(f"demo:route:{tenant}")
        self._routes[tenant] = json.loads(str(stored)) if stored else FIRST_ROUTE
