"""Limits the time and memory that the templates of one step may use."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from executor.domain import limits
from executor.domain.data import PastLimit, size_of

T = TypeVar("T")

# The most bytes of intermediate values that the templates may build.
BUILT_BYTES = 16 * limits.TEMPLATE_BYTES
# The largest number allowed. Dividing larger ones takes too long.
NUMBER_BITS = 20_000


class Budget:
    """Counts what templates have used. Each method raises PastLimit once a limit is exceeded."""

    def __init__(self) -> None:
        self._seconds_left, self._deadline = float(limits.EXPRESSION_SECONDS), math.inf
        self._iterations = self._built = self._printed = 0

    def run(self, template: Callable[[], T]) -> T:
        """Runs a compiled template on the clock.

        Compiling is not timed: it happens only once in a process, so it would fail some tenants and not
        others.
        """
        self._deadline = time.thread_time() + self._seconds_left
        try:
            return template()
        finally:
            self._seconds_left = self._deadline - time.thread_time()

    def tick(self, value: Any = None) -> Any:
        """Checks the time limit. Returns `value`, so that it can wrap an expression."""
        if time.thread_time() > self._deadline:
            raise PastLimit(f"it takes longer than the limit of {limits.EXPRESSION_SECONDS}s")
        return value

    def count_iteration(self, value: Any) -> Any:
        self._iterations += 1
        if self._iterations > limits.LOOP_TURNS:
            raise PastLimit(f"its loops exceed the limit of {limits.LOOP_TURNS:,} iterations")
        return self.tick(value)

    def expect(self, cost: int) -> None:
        """Checks the estimated cost of an operation that cannot be stopped half-way."""
        if cost > BUILT_BYTES:
            size = f"{limits.TEMPLATE_BYTES // limits.MIB} MiB"
            raise PastLimit(f"an operation could exceed the limit of {size} or {limits.EXPRESSION_SECONDS}s")
        self.tick()

    def build(self, value: T) -> T:
        """Counts an intermediate value, and returns it."""
        size = size_of(value, limits.TEMPLATE_BYTES)
        self._built += size
        if size > limits.TEMPLATE_BYTES or (isinstance(value, int) and value.bit_length() > NUMBER_BITS):
            raise _too_large()
        if self._built > BUILT_BYTES:
            raise PastLimit(f"its values come to more than the limit of {BUILT_BYTES // limits.MIB} MiB")
        self.tick()
        return value

    def print(self, value: Any) -> Any:
        """Counts a value that goes into the result, and returns it."""
        self._printed += size_of(value, limits.TEMPLATE_BYTES)
        if self._printed > limits.TEMPLATE_BYTES:
            raise _too_large()
        return value


def _too_large() -> PastLimit:
    return PastLimit(f"a value is larger than the limit of {limits.TEMPLATE_BYTES // limits.MIB} MiB")


_current = ContextVar[Budget | None]("budget", default=None)


def budget() -> Budget:
    return _current.get() or Budget()


@contextmanager
def one_budget() -> Iterator[None]:
    """Makes all the templates that are rendered inside the block share one budget."""
    token = _current.set(budget())
    try:
        yield
    finally:
        _current.reset(token)
