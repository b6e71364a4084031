"""A bounded cache for answers that take a read of a whole plan to find, and that never change."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")
_KEPT = 10_000


class Memo:
    def __init__(self) -> None:
        self._known, self._lock = OrderedDict[Hashable, Any](), threading.Lock()

    def get(self, key: Hashable, find: Callable[[], T]) -> T:
        """Returns the remembered answer, or else calls `find`. Two threads may both call it."""
        with self._lock:
            # An answer may be None, so the memo itself stands for a missing one.
            known = self._known.get(key, self)
        found: T = find() if known is self else known
        with self._lock:
            self._known[key] = found
            self._known.move_to_end(key)
            if len(self._known) > _KEPT:
                self._known.popitem(last=False)
        return found
