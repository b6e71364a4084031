"""Keeps the pool from forking while a service is in the middle of a round.

A forked process has only the thread that forked. It would inherit the locks that a round held, and nothing
would ever release them.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class ForkLock:
    """Any number of rounds may share this lock. A fork takes it alone."""

    def __init__(self) -> None:
        self._reset()

    def guard_forks(self) -> None:
        """Makes every fork of this process take the lock."""
        os.register_at_fork(before=self._acquire, after_in_parent=self._release, after_in_child=self._reset)

    @contextmanager
    def shared(self) -> Iterator[None]:
        this_round = object()
        with self._changed:
            self._changed.wait_for(lambda: not self._forks)
            self._rounds.add(this_round)
        try:
            yield
        finally:
            with self._changed:
                self._rounds.remove(this_round)
                self._changed.notify_all()

    def _acquire(self) -> None:
        # The condition's own lock stays held through the fork, so no round can begin.
        self._changed.acquire()
        # New rounds go on while the fork waits for the current ones, so that a slow round stops no service.
        current = set(self._rounds)
        self._changed.wait_for(lambda: current.isdisjoint(self._rounds))
        # Then new rounds wait for the fork. Otherwise rounds that overlap could delay it for ever.
        self._forks += 1
        self._changed.wait_for(lambda: not self._rounds)

    def _release(self) -> None:
        self._forks -= 1
        self._changed.notify_all()
        self._changed.release()

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._rounds: set[object] = set()
        self._forks = 0
