"""Tells a portal of a blue-green switch, and has every gateway acknowledge it."""

import json
import os
import sys
from pathlib import Path

from examples.gateway import FIRST_ROUTE
from examples.server import Call, ConfigServer, JsonServer, Reply
from examples.shell import executor, private_client

_TENANTS = ("acme", "globex", "initech", "umbrella")
_FROZEN = "umbrella"


class Portal(JsonServer):
    def answer(self, call: Call) -> Reply:
        refused = _FROZEN in call.path and call.body["unit"] == "green"
        return Reply({"code": "4031", "message": "change freeze"} if refused else {"code": "0000"})


class Gateway(ConfigServer):
    def __init__(self, redis_url: str, *, misses: int = 0) -> None:
        self._routes: dict[str, dict[str, str]] = {}
        self._misses = misses
        super().__init__(redis_url, "demo:routes-changed")

    def config(self, tenant: str) -> dict[str, str]:
        return self._routes.get(tenant, FIRST_ROUTE)

    def hear(self, message: str) -> None:
        self._misses -= 1
        if self._misses < 0:
            self._routes[message] = json.loads(str(self.redis.hget("demo:routes", message)))


def main() -> int:
    with private_client(Path(__file__).parent) as client:
        # The third gateway misses its first two messages.
        gateways = [Gateway(client.redis_url, misses=misses) for misses in (0, 0, 2)]
        gateways[0].redis.hset("demo:routes", mapping=dict.fromkeys(_TENANTS, json.dumps(FIRST_ROUTE)))
        services = {"portal": [Portal().url], "gateway": [gateway.url for gateway in gateways]}
        os.environ["EXECUTOR_SERVICES"] = json.dumps(services)

        def report() -> None:
            for tenant in _TENANTS:
                print(f"{tenant}:", *(gateway.config(tenant)["unit"] for gateway in gateways))

        switched = executor("run", "plan.yaml")
        report()
        undone = executor("rollback", "gateway-switch", "--yes", "--wait")
        report()
    return int((switched, undone) != (3, 0))


if __name__ == "__main__":
    sys.exit(main())
