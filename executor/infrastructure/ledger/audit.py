"""The audit log in the ledger."""

import threading
from collections.abc import Iterator
from typing import Any

from executor.application.access.audit import Act, AuditEntryView, Head, Link, Outcome, hash_of
from executor.application.looking.views import moment
from executor.infrastructure.ledger.codec import AUDIT_ENTRY, DATA
from executor.infrastructure.ledger.connection import Connection, millis

_PAGE = 500
# How long an action may go without an outcome before that is recorded as unknown.
_PATIENCE_SECONDS = 300


class RedisAudit:
    def __init__(self, connection: Connection, ttl: float) -> None:
        self._connection, self._ttl = connection, millis(ttl)
        # The threads of one process need not race each other for the head.
        self._turn = threading.Lock()

    def begin(self, act: Act) -> str:
        ticket = DATA.encode({"id": act.id, "fields": act.fields})
        self._look(ticket)
        return ticket

    def append(self, act: Act, ticket: str | None = None) -> None:
        if self._append(act.id, act.fields, ticket=ticket):
            self.settle()

    def settle(self) -> None:
        """Record the actions whose processes never reported back."""
        while overdue := self._look()[-1]:
            ticket, began = overdue
            act = DATA.decode(ticket)
            message = (
                f"It began at {moment(int(began)):%Y-%m-%dT%H:%M:%SZ}, and its outcome was not reported."
            )
            fields = {"target": None, **act["fields"], "outcome": Outcome.UNKNOWN, "message": message}
            self._append(f"late:{act['id']}", fields, ticket=ticket, overdue=True)

    def head(self) -> Head:
        return Head(*self._look()[1:4])

    def links(self, *, newest_first: bool = False, after: str | None = None) -> Iterator[Link]:
        first, last = ("+", "-") if newest_first else ("-", "+")
        while True:
            with self._connection.redis() as client:
                read = client.xrevrange if newest_first else client.xrange
                page = read(self._connection.key("audit"), f"({after}" if after else first, last, _PAGE)
            yield from (_link(id, fields.get("entry", ""), fields.get("hash", "")) for id, fields in page)
            if len(page) < _PAGE:
                return
            after = page[-1][0]

    def _look(self, ticket: str | None = None) -> Any:
        return self._run("look", patience=millis(_PATIENCE_SECONDS), ticket=ticket)

    def _append(self, id: str, fields: dict[str, Any], **terms: object) -> bool:
        """Returns whether an action is overdue."""
        while True:
            # With a limit, so that one thread which waits for a stalled Redis does not hold up the others.
            has_turn = self._turn.acquire(timeout=0.2)
            try:
                now, last, previous, _, kept_from, overdue = self._look()
                place = {"number": last + 1, "previous": previous, "kept_from": kept_from}
                text = AUDIT_ENTRY.encode(AuditEntryView(at=moment(now), **place, **fields))
                if self._run("append", id=id, text=text, hash=hash_of(text), **place, **terms):
                    return bool(overdue)
            finally:
                if has_turn:
                    self._turn.release()

    def _run(self, script: str, /, **input: object) -> Any:
        return self._connection.run(f"audit/{script}", ttl=self._ttl, **input)


def _link(id: str, text: str, hash: str) -> Link:
    try:
        return Link(id, text, hash, AUDIT_ENTRY.decode(text).model_copy(update={"hash": hash}))
    except (ValueError, LookupError, TypeError):
        return Link(id, text, hash, None)
