"""What a process is working on, for its traces and its log."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Protocol

# The plan, tenant, stage and trace id of the stage that this thread runs.
at_work: ContextVar[Mapping[str, str] | None] = ContextVar("at_work", default=None)


@dataclass(frozen=True)
class Span:
    # What goes out as `traceparent`.
    traceparent: str | None
    # Notes what became of the work, and whether that is a failure.
    end: Callable[[str, bool], None] = lambda outcome, failed: None


class Tracer(Protocol):
    def span(
        self, name: str, parent: str | None, attributes: Mapping[str, str], stand_in: str | None = None
    ) -> AbstractContextManager[Span]:
        """With no `parent` it is the child of `stand_in`, or else of the caller's own span.

        With tracing off there is no span, and `parent` is passed on as it is.
        """


def valid_traceparent(text: object) -> str | None:
    """W3C Trace Context has a receiver ignore one that is malformed."""
    form = r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}"
    return text.strip() if isinstance(text, str) and re.fullmatch(form, text.strip()) else None


def trace_id_of(traceparent: str) -> str:
    return traceparent.split("-")[1]


@contextmanager
def working_on(fields: Mapping[str, str]) -> Iterator[None]:
    token = at_work.set(fields)
    try:
        yield
    finally:
        at_work.reset(token)
