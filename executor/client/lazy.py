"""An attribute that is built when it is first read."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class built_at_first_use(Generic[T]):
    """Works like `cached_property`, but gives every thread the same value.

    It takes no lock, because a forked process could inherit that locked. Threads that race each build a
    value and only the first is kept, so building must open nothing.
    """

    def __init__(self, build: Callable[[Any], T]) -> None:
        self._build = build

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value: T = vars(instance).setdefault(self._build.__name__, self._build(instance))
        return value
