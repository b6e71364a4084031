"""Collects the sensitive values of running Tasks, which the log hides as it does the worker's secrets."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from executor.telemetry.log_context import current_stage

Values = Callable[[], Iterable[str]]

# Maps each source of values to the id of its Task.
_running: dict[Values, str | None] = {}


@contextmanager
def hiding(values: Values) -> Iterator[None]:
    _running[values] = _current_task()
    try:
        yield
    finally:
        del _running[values]


def hidden() -> set[str]:
    """Returns the values to hide in this thread's log lines.

    A thread that a step has started does not know its Task, so it hides the values of all Tasks.
    """
    own = _current_task()
    return {value for values, task in _running.copy().items() if own in (None, task) for value in values()}


def _current_task() -> str | None:
    return (current_stage.get() or {}).get("task_id")
