"""Limits the size of what a step sends to Redis, which does nothing else while it handles a command."""

from executor.domain import limits
from executor.domain.values import as_text
from executor.steps.base import Deferred


def check_size(what: str, limit: int, *parts: object) -> None:
    """Raises ValueError if the parts together are too large. A Deferred part is left for the worker."""
    known = (part for part in parts if not (part is None or isinstance(part, Deferred)))
    if sum(len(as_text(part).encode(errors="replace")) for part in known) > limit:
        shown = f"{limit // limits.MIB} MiB" if limit >= limits.MIB else f"{limit // limits.KIB} KiB"
        raise ValueError(f"{what} is larger than the limit of {shown}".lstrip())
