"""A subscription's mailbox in Redis: the events that it has read from the feed, and not yet handled.

The mailbox has a queue for each owner of events: a Task, a plan or a schedule. Only the first event of a
queue is handed out, under a lease. That keeps an owner's events in order, which Redis's consumer groups would
not.
"""

import json
from collections.abc import Callable, Collection, Iterator
from dataclasses import asdict, dataclass
from enum import Enum, StrEnum, auto
from secrets import token_hex
from typing import NamedTuple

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

# Takes an event from the feed, and returns what to queue for it, if anything. It may see an event twice.
Sift = Callable[[EventView], EventView | None]


@dataclass(frozen=True)
class Delivery:
    """An event that a consumer has leased."""

    owner: str
    token: str
    event: EventView
    # The first attempt is 1.
    attempt: int


class NoEvent(Enum):
    """Why a consumer got no event."""

    IDLE = auto()  # there is none for now
    ASK_AGAIN = auto()  # the mailbox has just changed, so the next call may get one


class DeadLetter(NamedTuple):
    # Its id in the subscription's stream of dead letters.
    entry: str
    owner: str
    view: DeadEventView


class Settlement(StrEnum):
    """What a consumer reports about an event that it has leased."""

    RENEWED = "renewed"  # the consumer is still handling it
    RETURNED = "returned"  # it comes again, and this attempt does not count
    RETRIED = "retried"
    DELIVERED = "delivered"
    DEAD = "dead"


class Mailbox:
    def __init__(self, connection: Connection, history: History, name: str, sift: Sift | None = None) -> None:
        self.name, self._connection, self._history, self._sift = name, connection, history, sift

    def open(self, types: Collection[str], *, from_start: bool = False, keep: bool = False) -> None:
        """Creates the subscription if it is new, and sets its types. With `keep`, existing types stay."""
        self._connection.run(
            "events/subscribe",
            name=self.name,
            types=json.dumps(list(types)),
            heartbeats=EventType.TASK_PROGRESS in types_matching(types),
            from_start=from_start,
            keep=keep,
        )

    def take(self, lease: float) -> Delivery | NoEvent:
        """Leases the next event. Raises NotFound if the subscription was deleted.

        If no event is ready, this reads more from the feed into the mailbox.
        """
        token = token_hex(8)
        match self._connection.run("events/take_event", name=self.name, token=token, lease=millis(lease)):
            case "gone":
                raise NotFound(f"Subscription {self.name} has been deleted.")
            case ["event", owner, event, attempt]:
                return Delivery(owner, token, EVENT_VIEW.decode(event), attempt)
            case ["read", types, entry, number, within, heard, fed]:
                return self._read_feed(json.loads(types), Position(entry, number, within, heard), fed)
        return NoEvent.IDLE

    def post_once(self, event: EventView) -> None:
        """Queues an event that is not on the feed, unless one with its id has been queued this way before."""
        self._connection.run(
            "events/post_once",
            name=self.name,
            id=event.id,
            owner=_owner_of(event),
            event=EVENT_VIEW.encode(event),
        )

    def settle(
        self,
        delivery: Delivery,
        settlement: Settlement,
        delay: float = 0,
        letter: DeadEventView | None = None,
    ) -> None:
        """Does nothing if the lease has been lost. `delay` is the new lease, or the wait before a retry."""
        self._connection.run(
            "events/settle_event",
            name=self.name,
            owner=delivery.owner,
            token=delivery.token,
            outcome=settlement,
            delay=millis(delay),
            letter=letter and DEAD_EVENT.encode(letter),
            kept=limits.DEAD_EVENTS_KEPT,
        )

    def disable(self, reason: str) -> None:
        """Stops handing out events. The mailbox still collects them."""
        self._set_disabled(reason)

    def enable(self) -> None:
        self._set_disabled(None)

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

    def dead_letters(self) -> Iterator[DeadLetter]:
        for entry, fields in self._history.entries(f"subscription:{self.name}:dead"):
            yield DeadLetter(entry, fields["owner"], DEAD_EVENT.decode(fields["letter"]))

    def clear(self, letters: Collection[DeadLetter], *, redrive: bool) -> None:
        """Removes dead letters. With `redrive`, their events are queued again."""
        for chunk in chunks(letters):
            cleared = [
                {"entry": entry, "owner": owner, "event": redrive and EVENT_VIEW.encode(view.event)}
                for entry, owner, view in chunk
            ]
            self._connection.run("events/clear_dead_letters", name=self.name, letters=cleared)

    def delete(self) -> None:
        while self._connection.run("events/unsubscribe", name=self.name):
            pass

    def _read_feed(self, types: list[str], before: Position, fed: int) -> NoEvent:
        page = Page(self._history, types_matching(types), before)
        page.read(fed, self._connection.now())
        events = list(filter(None, map(self._sift, page.events))) if self._sift else page.events
        self._connection.run(
            "events/post_events",
            name=self.name,
            before={name: str(value) for name, value in asdict(before).items()},
            after=page.position,
            events=[{"owner": _owner_of(event), "event": EVENT_VIEW.encode(event)} for event in events],
            missed=page.missed,
        )
        # Asking again at once would chase a busy feed, a few unwanted entries at a time.
        return NoEvent.IDLE if page.is_last and not events else NoEvent.ASK_AGAIN

    def _set_disabled(self, reason: str | None) -> None:
        self._connection.run("events/set_disabled", name=self.name, reason=reason)


def _owner_of(event: EventView) -> str:
    return event.task_id or event.schedule_id or event.plan_id or "fleet"


def subscription_names(connection: Connection) -> list[str]:
    with connection.redis() as client:
        return sorted(client.smembers(connection.key("subscriptions")))
