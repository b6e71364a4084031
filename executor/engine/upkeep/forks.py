"""Keeps the pool from forking while a service is in the middle of a round.

A forked process has only the thread that forked. It would inherit the locks that a round held, and nothing
would ever release them.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# A new round lets a waiting fork go first. It waits only this long, because a slow round may be delaying that
# fork, and must not stop the other services too.
_YIELD_SECONDS = 0.25


class ForkLock:
    """Any number of rounds may share this lock. A fork takes it alone."""

    def __init__(self) -> None:
        self._reset()

    def guard_forks(self) -> None:
        """Makes every fork of this process take the lock."""
        os.register_at_fork(before=self._acquire, after_in_parent=self._release, after_in_child=self._reset)

    @contextmanager
    def shared(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._forks, _YIELD_SECONDS)
            self._rounds += 1
        try:
            yield
        finally:
            with self._changed:
                self._rounds -= 1
                self._changed.notify_all()

    def _acquire(self) -> None:
        # The condition's own lock stays held through the fork, so no round can begin.
        self._changed.acquire()
        self._forks += 1
        self._changed.wait_for(lambda: not self._rounds)

    def _release(self) -> None:
        self._forks -= 1
        self._changed.notify_all()
        self._changed.release()

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._rounds = self._forks = 0
