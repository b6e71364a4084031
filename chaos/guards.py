"""The plans with hooks, gates and windows, the freezes that stop them, and their target.

Each plan has tenants of its own. A real Prometheus scrapes the target, which also receives the notifications.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import count

from chaos.evidence import Freeze, GuardCall
from chaos.plans import Spec
from examples.server import Call, JsonServer, Reply
from executor import Client, NotFound, Unreachable

PREFIX = "guarded-"
# A harmful plan's version, and the end of the id of a tenant whose window stays closed.
HARMFUL, ASLEEP = "harmful", "-asleep"
_FREEZE_SECONDS, _THAW_SECONDS = 1.5, 6
# A freeze that could not be lifted ends by itself.
_LONGEST_FREEZE_SECONDS = 5


class GuardedTarget(JsonServer):
    def __init__(self) -> None:
        self.calls: list[GuardCall] = []
        self.messages: list[str] = []
        self._errors: dict[str, int] = {}
        super().__init__()

    @property
    def variables(self) -> dict[str, str]:
        return {"EXECUTOR_NOTIFICATIONS__CHAT__URL": self.url.replace("http", "json") + "/chat"}

    def answer(self, call: Call) -> Reply:
        if call.path == "/metrics":
            lines = (f'errors{{tenant="{tenant}"}} {value}\n' for tenant, value in list(self._errors.items()))
            return Reply("".join(lines).encode(), headers={"Content-Type": "text/plain; version=0.0.4"})
        if call.path == "/chat":
            self.messages.append(f"{call.body['title']}\n{call.body['message']}")
        elif call.path == "/tenant":
            self._errors[call.body["id"]] = int(call.body["version"] == HARMFUL)
        else:
            self.calls.append(GuardCall(call.body["plan"], call.body["what"], str(call.idempotency_key)))
        return Reply({})


def guarded(url: str, prometheus: str) -> Iterator[Spec]:
    """Yields plans without end. Every other one is harmful, although none of its steps fails."""

    def hook(what: str) -> list[Spec]:
        told = {"type": "http", "url": f"{url}/hook", "json": {"plan": "{{ plan.id }}", "what": what}}
        return [told, {"type": "wait", "duration": "200ms"}]

    change = {"type": "http", "url": f"{url}/tenant", "json": {"id": "{{ tenant.id }}"}}
    for number in count():
        name, version = f"{PREFIX}{number}", (HARMFUL, "harmless")[number % 2]
        tenants = [{"id": f"{name}-{at}", **_window(-1)} for at in range(5)]
        yield {
            "name": name,
            "version": version,
            "tenants": [*tenants, {"id": name + ASLEEP, **_window(6)}],
            "max_concurrency": 2,
            "on_failure": ("rollback_all", "keep")[number // 2 % 2],
            "retry": {"max_retries": 4, "delay": "100ms"},
            "window": {"from": "{{ tenant.opens }}", "to": "{{ tenant.closes }}", "timezone": "UTC"},
            "waves": [{"name": "canary", "size": 2, "bake": "1s"}, {"name": "rest", "bake": "1s"}],
            "gates": [
                {"name": "errors", "url": prometheus, "query": "errors", "max": 0, "interval": "500ms"}
            ],
            "before": {"steps": hook("before"), "rollback": hook("undo before")},
            "after": {"steps": hook("after"), "rollback": hook("undo after")},
            "finally": hook("finally {{ plan.status }}"),
            "stages": [
                {
                    "name": "change",
                    "steps": [change | {"json": {"id": "{{ tenant.id }}", "version": version}}],
                    "rollback": [change | {"json": {"id": "{{ tenant.id }}", "version": None}}],
                }
            ],
        }


def _window(in_hours: int) -> dict[str, str]:
    opens = datetime.now(UTC) + timedelta(hours=in_hours)
    return {"opens": f"{opens:%H:%M}", "closes": f"{opens + timedelta(hours=4):%H:%M}"}


class Freezer:
    """Freezes the guarded plans' tenants now and then, and records when each freeze certainly held."""

    def __init__(self, client: Client) -> None:
        self.freezes: list[Freeze] = []
        self._client, self._names = client, (f"freeze-{number}" for number in count())
        self._next_at, self._current = 0.0, ""

    def meddle(self) -> None:
        if (now := time.time()) < self._next_at:
            return
        with suppress(Unreachable, NotFound):
            self._lift(now) if self._current else self._add(now)

    def _add(self, now: float) -> None:
        self._next_at, self._current = now + _FREEZE_SECONDS, next(self._names)
        until = datetime.fromtimestamp(int(now) + _LONGEST_FREEZE_SECONDS, UTC)
        self._client.freezes.add(self._current, until=until, tenants=[f"{PREFIX}*"], reason="chaos")
        self.freezes.append(Freeze(time.time(), until.timestamp()))

    def _lift(self, now: float) -> None:
        name, self._next_at, self._current = self._current, now + _THAW_SECONDS, ""
        if self.freezes:
            self.freezes[-1] = Freeze(self.freezes[-1].began, min(self.freezes[-1].ended, now))
        self._client.freezes.lift(name)
