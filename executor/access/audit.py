"""The audit log's entries. Each records an action and its outcome, and contains the previous entry's hash."""

import hashlib
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from secrets import token_hex
from typing import Any, NamedTuple

from executor.domain import limits
from executor.domain.errors import (
    BadInput,
    Denied,
    ExecutorError,
    InvalidPlan,
    InvalidSchedule,
    Refused,
)
from executor.domain.view import View

_ITEMS_KEPT = 100
# Matches a token that was typed instead of its name, and the password in a URL. An entry can never be edited,
# so these must not get into one.
_CREDENTIALS = re.compile(r"(?<=exe_)[\w-]{43}|(?<=://)[^/\s]+(?=@)")


class EntryPoint(StrEnum):
    CLI = "cli"
    PYTHON = "python"
    CELERY = "celery"
    HTTP = "http"
    DASHBOARD = "dashboard"


class Outcome(StrEnum):
    DONE = "done"
    DENIED = "denied"
    REFUSED = "refused"
    INVALID = "invalid"
    FAILED = "failed"
    UNKNOWN = "unknown"

    @classmethod
    def of(cls, error: BaseException) -> "Outcome":
        match error:
            case Denied():
                return cls.DENIED
            case Refused():
                return cls.REFUSED
            case BadInput():
                return cls.INVALID
            case Exception():
                return cls.FAILED
        return cls.UNKNOWN


@dataclass
class Act:
    """An action that is being audited. The code that carries it out fills in what it learns."""

    by: str
    entry_point: EntryPoint
    action: str
    target: object = None
    details: dict[str, Any] = field(default_factory=dict)
    outcome: Outcome = Outcome.UNKNOWN
    message: str | None = None
    # Acts that have the same id within half a minute make one entry.
    id: str = field(default_factory=lambda: token_hex(8))

    def note(self, ids: list[str]) -> None:
        """Records the ids of what was acted on. A single id becomes the target."""
        if len(ids) == 1:
            self.target = ids[0]
        else:
            self.details["ids"] = ids

    @property
    def fields(self) -> dict[str, Any]:
        """The act's fields as an entry stores them."""
        details = {
            name: value for name, value in self.details.items() if value is not None and value is not False
        }
        return {
            "by": _storable(self.by),
            "door": _storable(self.entry_point),
            "action": _storable(self.action),
            "outcome": _storable(self.outcome),
            "message": _storable(self.message),
            "target": None if self.target is None else _storable(str(self.target)),
            "details": {name: _storable(value) for name, value in details.items()},
        }


class AuditEntryView(View):
    """One entry of the audit log."""

    number: int
    at: datetime
    by: str
    # The entry point. The field keeps this name because it is stored.
    door: EntryPoint
    action: str
    # The id of what was acted on. If that was not found, this is what the caller asked for.
    target: str | None
    details: dict[str, Any]
    outcome: Outcome
    message: str | None
    # The previous entry's hash, and this entry's own.
    previous: str
    hash: str = ""
    # The entries before this number were older than `audit_ttl` when this one was written, and were deleted.
    kept_from: int


class ChainHead(NamedTuple):
    """The last entry's number and hash, and the first number that is still kept."""

    number: int
    hash: str
    kept_from: int


class Link(NamedTuple):
    """An entry as it is stored. `entry` is None if the text cannot be read."""

    id: str
    text: str
    hash: str
    entry: AuditEntryView | None


def hash_of(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()


def without_values(paths: Iterable[str]) -> str:
    """Names the invalid keys. It leaves out their messages, which may quote a secret value."""
    return f"Not valid: {', '.join(path or 'the whole' for path in paths)}."


def message_of(error: BaseException) -> str:
    if isinstance(error, InvalidPlan | InvalidSchedule):
        return without_values(problem.key for problem in error.problems)
    return str(error) if isinstance(error, ExecutorError) else type(error).__name__


def _storable(value: object) -> object:
    """Returns the value as bounded JSON without credentials. Callers may pass anything, of any size."""
    if isinstance(value, list | tuple):
        items = [_storable(str(item)) for item in value[:_ITEMS_KEPT]]
        if len(value) > _ITEMS_KEPT:
            items.append(f"and {len(value) - _ITEMS_KEPT:,} more")
        return items
    if value is None or (isinstance(value, int | float) and abs(value) < 2**53 and math.isfinite(value)):
        return value
    text = str(list(value) if isinstance(value, Mapping) else value)
    return _CREDENTIALS.sub("***", text)[: limits.REASON_LENGTH].encode(errors="replace").decode()
