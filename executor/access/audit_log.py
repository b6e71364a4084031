"""Stores the audit log in Redis."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from executor.access.audit import Act, AuditEntryView, ChainHead, Link, Outcome, hash_of, message_of
from executor.domain.errors import ExecutorError, Unreachable
from executor.domain.events import Millis
from executor.domain.view import clock, moment
from executor.ledger.codec import DATA, Codec, Stored
from executor.ledger.connection import Connection, millis

log = logging.getLogger(__name__)

AUDIT_ENTRY = Codec(Stored[AuditEntryView], nulls=True)

_PAGE = 500
# An action that has no outcome after this long is recorded with an unknown one.
_OVERDUE_SECONDS = 300
# One thread that waits for a stalled Redis must not block the others. After this they go on without the lock.
_LOCK_SECONDS = 0.2


class _Overdue(NamedTuple):
    """An action whose process has not reported its outcome."""

    open_act: str
    began_at: Millis


class _HeadReading(NamedTuple):
    now: Millis
    head: ChainHead
    # The next entry deletes the expired entries before this number.
    next_kept_from: int
    overdue: _Overdue | None


class AuditLog:
    def __init__(self, connection: Connection, ttl: float) -> None:
        self._connection, self._ttl = connection, millis(ttl)
        # The lock only saves retries: without it, this process's threads would race each other for the head.
        self._appending = threading.Lock()

    def begin(self, act: Act) -> str:
        """Records that the act begins, and returns that record for `append`.

        If the record never comes back with an outcome, the log gets an entry whose outcome is unknown.
        """
        open_act = DATA.encode({"id": act.id, "fields": act.fields})
        self._read_head(open_act)
        return open_act

    def append(self, act: Act, open_act: str | None = None) -> None:
        """Appends the act's entry, and closes the record that `begin` returned for it."""
        reading = self._append(act.id, act.fields, open_act)
        if reading.overdue:
            self.settle()

    def settle(self) -> None:
        """Appends an entry for each action whose process never reported its outcome."""
        while overdue := self._read_head().overdue:
            act = DATA.decode(overdue.open_act)
            message = f"It began at {clock(moment(overdue.began_at))}, and its outcome was not reported."
            fields = {"target": None, **act["fields"], "outcome": Outcome.UNKNOWN, "message": message}
            self._append(f"late:{act['id']}", fields, overdue.open_act, only_if_open=True)

    def head(self) -> ChainHead:
        return self._read_head().head

    def links(
        self,
        *,
        newest_first: bool = False,
        after: str | None = None,
        since: Millis | None = None,
        until: Millis | None = None,
        containing: str = "",
    ) -> Iterator[Link]:
        """Yields the stored entries, by default the oldest first. `after` is the id of an earlier link.

        An entry's id is its time, so Redis applies `since` and `until`. `containing` is sought in its JSON.
        """
        oldest, newest = "-" if since is None else since, "+" if until is None else until
        first, last = (newest, oldest) if newest_first else (oldest, newest)
        while True:
            with self._connection.redis() as client:
                read = client.xrevrange if newest_first else client.xrange
                page = read(self._connection.key("audit"), f"({after}" if after else first, last, _PAGE)
            for id, fields in page:
                if containing in (text := fields.get("entry", "")):
                    yield _link(id, text, fields.get("hash", ""))
                after = id
            if len(page) < _PAGE:
                return

    def _append(
        self, act_id: str, fields: dict[str, Any], open_act: str | None, *, only_if_open: bool = False
    ) -> _HeadReading:
        """Tries until no other entry comes in between. Returns the reading that the new entry follows."""
        while True:
            is_locked = self._appending.acquire(timeout=_LOCK_SECONDS)
            try:
                reading = self._read_head()
                entry = AuditEntryView(
                    at=moment(reading.now),
                    number=reading.head.number + 1,
                    previous=reading.head.hash,
                    kept_from=reading.next_kept_from,
                    **fields,
                )
                if self._try_append(act_id, entry, open_act, only_if_open=only_if_open):
                    return reading
            finally:
                if is_locked:
                    self._appending.release()

    def _read_head(self, open_act: str | None = None) -> _HeadReading:
        """Reads the head. With `open_act`, it also records that this action begins."""
        now, number, hash, kept_from, next_kept_from, found = self._connection.run(
            "access/audit/read_head", ttl=self._ttl, overdue_after=millis(_OVERDUE_SECONDS), open_act=open_act
        )
        overdue = None
        if found:
            overdue_act, began_at = found
            overdue = _Overdue(overdue_act, int(began_at))
        return _HeadReading(now, ChainHead(number, hash, kept_from), next_kept_from, overdue)

    def _try_append(
        self, act_id: str, entry: AuditEntryView, open_act: str | None, *, only_if_open: bool
    ) -> bool:
        """Returns False if the head has moved since the entry was made."""
        text = AUDIT_ENTRY.encode(entry)
        return bool(
            self._connection.run(
                "access/audit/append",
                ttl=self._ttl,
                id=act_id,
                number=entry.number,
                previous=entry.previous,
                kept_from=entry.kept_from,
                text=text,
                hash=hash_of(text),
                open_act=open_act,
                only_if_open=only_if_open,
            )
        )


def _link(id: str, text: str, hash: str) -> Link:
    try:
        return Link(id, text, hash, AUDIT_ENTRY.decode(text).model_copy(update={"hash": hash}))
    except (ValueError, LookupError, TypeError):
        return Link(id, text, hash, None)


@contextmanager
def audited(audit: AuditLog, act: Act) -> Iterator[Act]:
    """Records the act before the block and its outcome after it, so a process that dies leaves a trace."""
    open_act = audit.begin(act)
    try:
        yield act
    except Unreachable:
        # The change may or may not have been made. The act stays open, and is later recorded as unknown.
        raise
    except BaseException as error:
        act.outcome = Outcome.of(error)
        act.message = message_of(error)
        _close(audit, act, open_act)
        raise
    if act.outcome is Outcome.UNKNOWN:
        act.outcome = Outcome.DONE
    _close(audit, act, open_act)


def _close(audit: AuditLog, act: Act, open_act: str) -> None:
    try:
        audit.append(act, open_act)
    except ExecutorError as error:
        log.warning("The audit log will have this action's outcome as unknown. %s", error)
