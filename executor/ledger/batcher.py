"""Sends the items of many threads together, so that they share a round trip and a script's set-up."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any

from executor.ledger.connection import chunks_by_size

_MOST_ITEMS = 64
_UNANSWERED = object()

Arguments = Sequence[bytes | str]


@dataclass(slots=True, eq=False)
class _Item:
    arguments: Arguments
    # This is released when the item has its answer, or when its thread is to send the next batch.
    woken: "threading.Lock" = field(default_factory=threading.Lock)
    answer: Any = _UNANSWERED


class Batcher:
    """One batch is under way at a time, and the items that arrive meanwhile form the next.

    So an item never waits for a batch to fill. Each batch is sent by the thread of its first item.
    """

    def __init__(self, send: Callable[[list[Arguments]], list[Any]]) -> None:
        """`send` returns the answers of the first items, at least one. An answer may be an exception."""
        self._send = send
        self._lock = threading.Lock()
        # The items of the batch that is under way stay at the front until they have their answers.
        self._items = deque[_Item]()

    def call(self, *arguments: bytes | str) -> Any:
        item = _Item(arguments)
        item.woken.acquire()
        with self._lock:
            self._items.append(item)
            is_first = len(self._items) == 1
        if not is_first:
            item.woken.acquire()
        if item.answer is _UNANSWERED:
            self._send_batch()
        if isinstance(item.answer, Exception):
            raise item.answer
        return item.answer

    def _send_batch(self) -> None:
        # After an interrupt, only this thread's own item is given up.
        answers: list[Any] = [None]
        try:
            with self._lock:
                batch = next(
                    chunks_by_size(self._items, _MOST_ITEMS, lambda item: sum(map(len, item.arguments)))
                )
            answers = self._send([item.arguments for item in batch])
        except Exception as error:
            answers = [error, *(_copy_of(error) for _ in batch[1:])]
        finally:
            with self._lock:
                answered = [self._items.popleft() for _ in answers]
                if self._items:
                    self._items[0].woken.release()
            for item, answer in zip(answered, answers, strict=True):
                item.answer = answer
                item.woken.release()


def _copy_of(error: Exception) -> Exception:
    """Each thread needs an exception of its own, because raising one changes its traceback."""
    twin = copy(error)
    twin.__cause__ = error.__cause__
    return twin
