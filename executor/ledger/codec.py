"""Encodes stored values as JSON, such as `{"format": 2, "value": ...}`, and migrates older formats."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter, ValidationError

from executor.domain.errors import Damaged, NewerFormat
from executor.domain.events import Event
from executor.domain.plan import Plan
from executor.domain.spec import PlanDefinition
from executor.domain.task import Task
from executor.ledger import migrations

T = TypeVar("T")

FORMAT = 2
_CURRENT = f'{{"format":{FORMAT},'

# Takes a value's JSON data from one format to the next.
Migration = Callable[[Any], Any]


@dataclass
class Stored(Generic[T]):
    format: int
    value: T


class Codec(Generic[T]):
    """Encodes one type. `migrations[n]` takes it from format n to the next, if its shape changed there."""

    def __init__(
        self,
        stored: type[Stored[T]],
        migrations: Mapping[int, Migration] | None = None,
        *,
        nulls: bool = False,
    ) -> None:
        self._stored, self._migrations, self._nulls = stored, migrations or {}, nulls

    @cached_property
    def _adapter(self) -> TypeAdapter[Stored[T]]:
        """The adapter is built at its first use, because a command needs few of the codecs."""
        return TypeAdapter(self._stored)

    def encode(self, value: T) -> str:
        return self._adapter.dump_json(Stored(FORMAT, value), exclude_none=not self._nulls).decode()

    def decode(self, text: str) -> T:
        """Raises NewerFormat for a newer format, and for an unknown field, which a write would drop."""
        try:
            return self._adapter.validate_json(self._migrated(text), extra="forbid").value
        except ValidationError as invalid:
            errors = invalid.errors()
            if all(error["type"] in ("extra_forbidden", "unexpected_keyword_argument") for error in errors):
                raise NewerFormat(
                    f"This data has the field `{errors[0]['loc'][-1]}`, which this release of Executor "
                    "does not know. Upgrade Executor."
                ) from None
            raise

    def _migrated(self, text: str) -> str:
        if text.startswith(_CURRENT):
            return text
        stored = json.loads(text)
        if (found := stored["format"]) > FORMAT:
            raise NewerFormat(
                f"This data has format {found}, and this release of Executor reads up to format {FORMAT}. "
                "Upgrade Executor."
            )
        due = [self._migrations[format] for format in range(found, FORMAT) if format in self._migrations]
        for migrate in due:
            stored["value"] = migrate(stored["value"])
        return json.dumps(stored) if due else text


def repairable(codec: Codec[T], text: str, plan_id: str, task_id: str = "") -> T:
    """Decodes a state. If that is damaged, the error says how to repair it from its events."""
    try:
        return codec.decode(text)
    except (ValueError, LookupError, TypeError):
        what = f"Task {task_id}" if task_id else f"plan {plan_id}"
        raise Damaged(f"The state of {what} is damaged. Next: executor replay {plan_id} --repair") from None


PLAN = Codec(Stored[Plan])
DEFINITION = Codec(Stored[PlanDefinition])
TASK = Codec(Stored[Task], {1: migrations.task_from_1})
EVENTS = Codec(Stored[list[Event]])
DATA = Codec(Stored[dict[str, Any]])
