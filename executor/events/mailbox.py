"""Subscriptions in the ledger."""

import json
from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass
from enum import StrEnum
from secrets import token_hex
from typing import Any

from executor.domain import limits
from executor.domain.errors import NotFound
from executor.domain.events import EventType
from executor.domain.subscription import types_matching
from executor.domain.values import nearest
from executor.events.feed import Page, Position
from executor.events.history import History
from executor.events.views import DeadEventView, EventView, SubscriptionView
from executor.ledger.codec import Codec, Stored
from executor.ledger.connection import Connection, chunks, millis

EVENT_VIEW = Codec(Stored[EventView], nulls=True)
DEAD_EVENT = Codec(Stored[DeadEventView], nulls=True)


@dataclass(frozen=True)
class Delivery:
    owner: str
    token: str
    event: EventView
    # From 1.
    attempt: int


class Fate(StrEnum):
    HELD = "held"  # its lease is renewed
    RETURNED = "returned"  # and the attempt does not count
    RETRIED = "retried"
    DELIVERED = "delivered"
    DEAD = "dead"


class Mailbox:
    def __init__(self, connection: Connection, history: History, name: str) -> None:
        self.name, self._connection, self._history = name, connection, history

    def open(self, types: Collection[str], *, from_start: bool = False, keep: bool = False) -> None:
        """With `keep`, one that exists keeps its types."""
        heartbeats = EventType.TASK_PROGRESS in types_matching(types)
        listed = json.dumps(list(types))
        self._run("subscribe", types=listed, heartbeats=heartbeats, from_start=from_start, keep=keep)

    def take(self, lease: float) -> Delivery | bool:
        """With no event, whether to ask again at once. Raises NotFound if the subscription was deleted."""
        token = token_hex(8)
        match self._run("take_event", token=token, lease=millis(lease)):
            case "gone":
                raise NotFound(f"Subscription {self.name} has been deleted.")
            case ["event", owner, event, attempt]:
                return Delivery(owner, token, EVENT_VIEW.decode(event), attempt)
            case ["read", types, *position, fed]:
                self._read(json.loads(types), Position(*position), fed)
                return True
        return False

    def settle(
        self, delivery: Delivery, fate: Fate, delay: float = 0, letter: DeadEventView | None = None
    ) -> None:
        self._run(
            "settle_event",
            owner=delivery.owner,
            token=delivery.token,
            outcome=fate,
            delay=millis(delay),
            letter=letter and DEAD_EVENT.encode(letter),
            kept=limits.DEAD_EVENTS_KEPT,
        )

    def disable(self, reason: str) -> None:
        """No consumer gets another event."""
        self._run("set_disabled", reason=reason)

    def enable(self) -> None:
        self._run("set_disabled")

    def describe(self) -> SubscriptionView:
        key = self._connection.key
        with self._connection.redis() as client:
            stored = client.hgetall(key("subscription", self.name))
            fed, dead = client.hget(key("fleet"), "fed"), client.xlen(key("subscription", self.name, "dead"))
        if not stored:
            known = subscription_names(self._connection)
            raise NotFound(f"There is no subscription {self.name!r}; {nearest(self.name, known)}")
        return SubscriptionView(
            name=self.name,
            types=json.loads(stored["types"]),
            behind=int(fed or 0) - int(stored["number"]),
            dead_letters=dead,
            disabled=stored.get("disabled"),
            **{field: stored.get(field, 0) for field in ("waiting", "delivered", "retried", "missed")},
        )

    def dead_letters(self) -> Iterator[tuple[str, str, DeadEventView]]:
        """Each with its entry and its owner."""
        for entry, fields in self._history.entries(f"subscription:{self.name}:dead"):
            yield entry, fields["owner"], DEAD_EVENT.decode(fields["letter"])

    def clear(self, letters: Collection[tuple[str, str, DeadEventView]], *, redrive: bool) -> None:
        for chunk in chunks(letters):
            cleared = [(entry, owner, redrive and EVENT_VIEW.encode(it.event)) for entry, owner, it in chunk]
            self._run("clear_letters", letters=cleared)

    def delete(self) -> None:
        while self._run("unsubscribe"):
            pass

    def _read(self, types: list[str], before: Position, fed: int) -> None:
        page = Page(self._history, types_matching(types), before)
        page.read(fed, self._connection.now())
        self._run(
            "post_events",
            before={name: str(value) for name, value in asdict(before).items()},
            after=page.position,
            events=[
                (it.task_id or it.schedule_id or it.plan_id or "fleet", EVENT_VIEW.encode(it))
                for it in page.events
            ],
            missed=page.missed,
        )

    def _run(self, script: str, /, **input: object) -> Any:
        return self._connection.run(f"events/{script}", name=self.name, **input)


def subscription_names(connection: Connection) -> list[str]:
    with connection.redis() as client:
        return sorted(client.smembers(connection.key("subscriptions")))
