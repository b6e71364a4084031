"""What a process is working on, for its traces and its log."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

# The plan, tenant, stage and trace id of the stage that this thread runs.
at_work: ContextVar[Mapping[str, str] | None] = ContextVar("at_work", default=None)


@contextmanager
def working_on(fields: Mapping[str, str]) -> Iterator[None]:
    token = at_work.set(fields)
    try:
        yield
    finally:
        at_work.reset(token)
