"""This example shop is always healthy, but one release makes 31% of a tenant's requests fail."""

import time
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from zoneinfo import ZoneInfo, available_timezones

import redis

from examples.server import Call, JsonServer, Reply

FIRST_RELEASE, BAD_RELEASE = "old-cart", "slow-cart"
_REQUESTS_A_SECOND = 200


class Shop(JsonServer):
    """Reads each tenant's release from Redis, exports metrics, and also stands in for a chat channel."""

    def __init__(self, redis_url: str, tenants: Sequence[str]) -> None:
        self.redis = redis.Redis.from_url(redis_url, decode_responses=True)
        self.keys = {tenant: f"demo:release:{tenant}" for tenant in tenants}
        self.redis.mset(dict.fromkeys(self.keys.values(), FIRST_RELEASE))
        # The requests that were neither a health check nor a scrape.
        self.calls: list[Call] = []
        self._began = self._counted_until = time.monotonic()
        self._errors: dict[str, float] = dict.fromkeys(tenants, 0)
        super().__init__()

    def releases(self) -> Counter[str]:
        return Counter(map(str, self.redis.mget(list(self.keys.values()))))

    def messages(self) -> list[str]:
        return [
            f"{call.body['title']}\n{call.body['message']}" for call in self.calls if call.path == "/chat"
        ]

    def answer(self, call: Call) -> Reply:
        if call.path == "/metrics":
            return Reply(self._metrics().encode(), headers={"Content-Type": "text/plain; version=0.0.4"})
        if call.path.startswith("/health/"):
            return Reply({"release": self.redis.get(self.keys[call.path.removeprefix("/health/")])})
        self.calls.append(call)
        return Reply({"id": len(self.calls)})

    def _metrics(self) -> str:
        now, lines = time.monotonic(), []
        seconds, self._counted_until = now - self._counted_until, now
        for tenant, release in zip(self.keys, self.redis.mget(list(self.keys.values())), strict=True):
            self._errors[tenant] += seconds * _REQUESTS_A_SECOND * (0.31 if release == BAD_RELEASE else 0.005)
            lines.append(f'errors_total{{tenant="{tenant}"}} {self._errors[tenant]}\n')
            lines.append(f'requests_total{{tenant="{tenant}"}} {(now - self._began) * _REQUESTS_A_SECOND}\n')
        return "".join(lines)


def tenants_at_night(number: int) -> dict[str, str]:
    """Returns tenants and their zones. There are three zones, and in each the plan's window is open now."""
    cities = sorted(
        name for name in available_timezones() if "/" in name and not name.startswith(("Etc", "US"))
    )
    by_hour = {datetime.now(ZoneInfo(name)).hour: name for name in reversed(cities)}
    return {f"shop-{at:03}": by_hour[1 + at % 3] for at in range(number)}
