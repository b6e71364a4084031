"""The audit log in the ledger."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from executor.access.audit import Act, AuditEntryView, ChainHead, Link, Outcome, _message_of, hash_of, log
from executor.domain.errors import ExecutorError, Unreachable
from executor.domain.view import moment
from executor.ledger.codec import DATA, Codec, Stored
from executor.ledger.connection import Connection, millis

AUDIT_ENTRY = Codec(Stored[AuditEntryView], nulls=True)


_PAGE = 500
# How long an action may go without an outcome before that is recorded as unknown.
_PATIENCE_SECONDS = 300


class AuditLog:
    def __init__(self, connection: Connection, ttl: float) -> None:
        self._connection, self._ttl = connection, millis(ttl)
        # The threads of one process need not race each other for the head.
        self._turn = threading.Lock()

    def begin(self, act: Act) -> str:
        """Unless the ticket that this returns comes back with an outcome, that is recorded as unknown."""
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

    def head(self) -> ChainHead:
        return ChainHead(*self._look()[1:4])

    def links(self, *, newest_first: bool = False, after: str | None = None) -> Iterator[Link]:
        """The oldest first."""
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
        return self._connection.run(f"access/audit/{script}", ttl=self._ttl, **input)


def _link(id: str, text: str, hash: str) -> Link:
    try:
        return Link(id, text, hash, AUDIT_ENTRY.decode(text).model_copy(update={"hash": hash}))
    except (ValueError, LookupError, TypeError):
        return Link(id, text, hash, None)


@contextmanager
def audited(audit: AuditLog, act: Act) -> Iterator[Act]:
    """The act is on record before it begins, so a process that dies cannot leave one out."""
    ticket = audit.begin(act)
    try:
        yield act
    except Unreachable:
        raise
    except BaseException as error:
        act.outcome = Outcome.of(error)
        act.message = _message_of(error)
        _end(audit, act, ticket)
        raise
    act.outcome = Outcome.DONE if act.outcome is Outcome.UNKNOWN else act.outcome
    _end(audit, act, ticket)


def _end(audit: AuditLog, act: Act, ticket: str) -> None:
    try:
        audit.append(act, ticket)
    except ExecutorError as error:
        log.warning("The audit log will have this action's outcome as unknown. %s", error)
