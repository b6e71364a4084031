"""Hands out sessions, within each server's `max_connections`, and keeps some for the next step."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from executor.databases.drivers import connect
from executor.databases.session import Busy, Session
from executor.domain.errors import ExecutorError
from executor.ledger.connection_slots import ConnectionSlots, Slot
from executor.ledger.errors import as_step_errors
from executor.settings.databases import DatabaseSettings

_IDLE_SECONDS = 2
_ROUND_SECONDS = 0.25


@dataclass(frozen=True, eq=False)
class _Idle:
    database: DatabaseSettings
    dbname: str | None
    session: Session
    slot: Slot
    since: float


class Pool:
    """One process's connections. A thread renews their slots and closes idle ones, while there are any."""

    def __init__(self, slots: ConnectionSlots) -> None:
        self._slots, self._lock = slots, threading.Lock()
        self._held: set[Slot] = set()
        # The one that was used last comes last.
        self._idle: list[_Idle] = []
        self._tending = False

    @contextmanager
    def session(self, database: DatabaseSettings, dbname: str | None) -> Iterator[Session]:
        """Yields a session, or raises Busy. The block must end its transaction, or raise."""
        idle = self._take_idle(database, dbname)
        slot, session = (idle.slot, idle.session) if idle else (self._new_slot(database), None)
        kept = False
        try:
            session = session or connect(database, dbname)
            yield session
            session.release()
            # A quarter of a server's connections are never kept, so that idle ones cannot starve a process.
            if kept := session.reusable and slot.taken <= database.max_connections * 0.75:
                with self._lock:
                    self._idle.append(_Idle(database, dbname, session, slot, time.monotonic()))
        finally:
            if not kept:
                self._close(session, slot)

    def _take_idle(self, database: DatabaseSettings, dbname: str | None) -> _Idle | None:
        with self._lock:
            for idle in reversed(self._idle):
                if idle.database is database and idle.dbname == dbname:
                    self._idle.remove(idle)
                    return idle
        return None

    def _take_oldest(self, server: str) -> _Idle | None:
        """With a database for each tenant, most idle sessions are never asked for again."""
        with self._lock:
            if oldest := next((idle for idle in self._idle if idle.database.server == server), None):
                self._idle.remove(oldest)
        return oldest

    def _new_slot(self, database: DatabaseSettings) -> Slot:
        with as_step_errors():
            slot = self._slots.take(database.server, database.max_connections)
        if slot is None and (idle := self._take_oldest(database.server)):
            idle.session.close()
            return idle.slot
        if slot is None:
            raise Busy(f"one of the {database.max_connections} connections to {database.server}")
        with self._lock:
            self._held.add(slot)
            if not self._tending:
                self._tending = True
                threading.Thread(target=self._tend, name="databases", daemon=True).start()
        return slot

    def _close(self, session: Session | None, slot: Slot) -> None:
        if session:
            session.close()
        with self._lock:
            self._held.discard(slot)
        with suppress(ExecutorError):  # The slot expires by itself.
            self._slots.release(slot)

    def _tend(self) -> None:
        renewed = time.monotonic()
        while True:
            time.sleep(_ROUND_SECONDS)
            now = time.monotonic()
            with self._lock:
                if not (held := list(self._held)):
                    self._tending = False
                    return
                stale = [idle for idle in self._idle if now - idle.since > _IDLE_SECONDS]
                self._idle = [idle for idle in self._idle if idle not in stale]
            for idle in stale:
                self._close(idle.session, idle.slot)
            if now - renewed > self._slots.seconds / 4:
                with suppress(ExecutorError):
                    self._slots.renew(held)
                    renewed = now
