"""This example shop is always healthy, but one release makes 31% of a tenant's requests fail.

`python -m examples.guarded.shop PORT` serves it, and writes its tenants to tenants.csv.
"""

import signal
import sys
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import redis

from examples.server import Call, JsonServer, Reply
from executor import Client

FIRST_RELEASE, BAD_RELEASE = "old-cart", "slow-cart"
_REQUESTS_A_SECOND = 200
# One zone for each hour of the day. None has summer time.
_ZONES = """
    Pacific/Pago_Pago Pacific/Honolulu Pacific/Gambier Pacific/Pitcairn America/Phoenix America/Costa_Rica
    America/Lima America/La_Paz America/Sao_Paulo America/Noronha Atlantic/Cape_Verde Africa/Accra
    Africa/Lagos Africa/Johannesburg Africa/Nairobi Asia/Dubai Asia/Karachi Asia/Dhaka
    Asia/Bangkok Asia/Singapore Asia/Tokyo Australia/Brisbane Pacific/Noumea Pacific/Tarawa
"""


class Shop(JsonServer):
    """Reads each tenant's release from Redis, exports metrics, and also stands in for a chat channel."""

    def __init__(self, redis_url: str, tenants: Sequence[str], port: int = 0) -> None:
        self.redis = redis.Redis.from_url(redis_url, decode_responses=True)
        self.keys = {tenant: f"demo:release:{tenant}" for tenant in tenants}
        self.redis.mset(dict.fromkeys(self.keys.values(), FIRST_RELEASE))
        # The requests that came from hooks and notices.
        self.calls: list[Call] = []
        self._began = self._counted_until = time.monotonic()
        self._errors: dict[str, float] = dict.fromkeys(tenants, 0)
        super().__init__(port)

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
        if call.path == "/messages":
            return Reply("".join(f"{message}\n" for message in self.messages()).encode())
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
    now = datetime.now(UTC)
    by_hour = {now.astimezone(ZoneInfo(name)).hour: name for name in _ZONES.split()}
    return {f"shop-{at:03}": by_hour[1 + at % 3] for at in range(number)}


def save_tenants(zones: dict[str, str], path: Path) -> None:
    path.write_text("id,tz\n" + "".join(f"{tenant},{zone}\n" for tenant, zone in zones.items()))


def main(port: int) -> None:
    zones = tenants_at_night(60)
    with Client() as client, Shop(client.redis_url, list(zones), port), suppress(KeyboardInterrupt):
        save_tenants(zones, Path("tenants.csv"))
        signal.pause()


if __name__ == "__main__":
    main(int(sys.argv[1]))
