"""A wait, written once for the blocking client and for the asynchronous one.

A wait is a generator that never sleeps and never calls the user's code. It yields a `Sleep` or a `Callback`,
and its driver carries that out. This module has the drivers that block. `client/async_runner.py` has those
that do not. A driver raises any error inside the generator, at the `yield`.
"""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Sleep:
    seconds: float
    # Blocks for at most `seconds`, and returns early if there is news. Only a blocking driver uses it.
    wait_for_news: Callable[[], object] | None = None

    def block(self) -> None:
        if self.wait_for_news:
            self.wait_for_news()
        else:
            time.sleep(self.seconds)


@dataclass(frozen=True)
class Callback:
    """A call of the user's code. Its result is the value of the `yield`."""

    call: Callable[[], object]


# A wait that returns a T.
Polls = Generator[Sleep | Callback, Any, T]
# A stream of Ts, with a Sleep wherever it has to wait for the next.
PolledStream = Generator[T | Sleep, None, None]


def finish(polls: Polls[T]) -> T:
    """Runs the wait in this thread, and returns its result."""
    resume = partial(polls.send, None)
    with closing(polls):
        while True:
            try:
                request = resume()
            except StopIteration as end:
                result: T = end.value
                return result
            try:
                carry_out = request.block if isinstance(request, Sleep) else request.call
                resume = partial(polls.send, carry_out())
            except BaseException as error:
                resume = partial(polls.throw, error)


def follow(stream: PolledStream[T]) -> Iterator[T]:
    """Yields the stream's items, and sleeps in this thread between them."""
    resume = partial(stream.send, None)
    with closing(stream):
        while True:
            try:
                item = resume()
            except StopIteration:
                return
            resume = partial(stream.send, None)
            if not isinstance(item, Sleep):
                yield item
                continue
            try:
                item.block()
            except BaseException as error:
                resume = partial(stream.throw, error)
