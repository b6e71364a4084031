"""Records which stage a thread is running, so that its log lines can name it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

# The plan, tenant, stage and trace id of the stage that this thread runs.
current_stage: ContextVar[Mapping[str, str] | None] = ContextVar("current_stage", default=None)


@contextmanager
def working_on(fields: Mapping[str, str]) -> Iterator[None]:
    token = current_stage.set(fields)
    try:
        yield
    finally:
        current_stage.reset(token)
