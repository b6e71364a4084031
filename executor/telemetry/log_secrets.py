"""What the log must hide besides the worker's secrets: what the running Tasks keep to themselves."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from executor.telemetry.log_context import at_work

Values = Callable[[], Iterable[str]]

# Each with the id of its Task.
_running: dict[Values, str | None] = {}


@contextmanager
def hiding(values: Values) -> Iterator[None]:
    _running[values] = _task_at_work()
    try:
        yield
    finally:
        del _running[values]


def hidden() -> set[str]:
    """A thread that a step has started does not know its Task, so its lines hide the values of all Tasks."""
    own = _task_at_work()
    return {value for values, task in _running.copy().items() if own in (None, task) for value in values()}


def _task_at_work() -> str | None:
    return (at_work.get() or {}).get("task_id")
