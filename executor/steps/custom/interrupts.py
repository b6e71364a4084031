"""Carries Terminated and LeaseLost through a user's code, which may use threads or an event loop."""

import threading
from collections.abc import Callable
from multiprocessing.dummy import DummyProcess
from typing import TypeVar

from executor.domain.outcomes import Terminated
from executor.ledger.claims import LeaseLost

T = TypeVar("T")


class StepInterrupted(Exception):
    """Replaces an interrupt in a thread of multiprocessing's ThreadPool.

    That pool passes on only Exceptions. Any other kills its thread, and the step would wait for ever.
    """


class Interrupts:
    """Remembers the interrupt that one call of a user's code was given, so that it can be unwrapped."""

    def __init__(self) -> None:
        self._raised: Terminated | LeaseLost | None = None

    def watch(self, callback: Callable[[], T]) -> T:
        """Runs one of the context's callbacks, on whichever thread the user's code has called it."""
        try:
            return callback()
        except (Terminated, LeaseLost) as interrupt:
            self._raised = interrupt
            if isinstance(threading.current_thread(), DummyProcess):
                raise StepInterrupted("the step must not go on") from interrupt
            raise

    def unwrap(self, users_code: Callable[[], T]) -> T:
        """Runs the user's code. An interrupt that comes back wrapped is raised as itself.

        asyncio's TaskGroup wraps it in a BaseExceptionGroup, which the runner would not catch.
        """
        try:
            return users_code()
        except (BaseExceptionGroup, StepInterrupted):
            if self._raised is None:
                raise
            raise self._raised from None
