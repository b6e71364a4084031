"""Reads all that the ledger stores of an ended plan, removes it, and puts it back."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import fields
from pathlib import Path

from pydantic import TypeAdapter

from executor.domain.errors import ExecutorError, Refused
from executor.domain.task import task_id
from executor.domain.view import moment
from executor.engine.upgrade import Upgrade
from executor.events.streams import gone
from executor.ledger.celery_results import encode_result, result_key
from executor.ledger.connection import Connection, chunks
from executor.ledger.errors import Outdated
from executor.ledger.journals import Journals
from executor.ledger.logs import Logs
from executor.ledger.plan_record import PlanRecord
from executor.replay.archive.parts import End, Events, Head, Marks, Part, PlanKept, TaskKept, TaskPart
from executor.replay.archive.restore import Restore
from executor.replay.projection import Projection
from executor.replay.stored import StoredPlans
from executor.replay.writer import require_current

_PLAN_FIELDS = [field.name for field in fields(PlanKept)]
_TASK_FIELDS = [field.name for field in fields(TaskKept)]


class Contents:
    def __init__(self, connection: Connection, stored_plans: StoredPlans, upgrade: Upgrade) -> None:
        self._upgrade, self._journals, self._logs = upgrade, Journals(connection), Logs(connection)
        self._connection, self._key, self._stored_plans = connection, connection.key, stored_plans

    def parts(self, plan_id: str, total: int) -> Iterator[Part]:
        with self._connection.redis() as client:
            kept = client.hmget(self._key("plan", plan_id), _PLAN_FIELDS)
            marks = sorted(dict(client.hscan_iter(self._key("plan", plan_id, "marks"), count=1000)).items())
        if not any(kept):
            raise gone(plan_id)
        yield Head(plan_id, TypeAdapter(PlanKept).validate_python(_by_name(_PLAN_FIELDS, kept)))
        yield from (Events(change.entry, change.events) for change in self._stored_plans.history(plan_id))
        task_kept = TypeAdapter(TaskKept)
        for ids in chunks((task_id(plan_id, at) for at in range(total)), 100):
            with self._connection.redis() as client, client.pipeline(transaction=False) as pipe:
                for id in ids:
                    pipe.hmget(self._key("task", id), _TASK_FIELDS)
                found = pipe.execute()
            journals, logs = self._journals.whole(ids), self._logs.whole(ids)
            for id, kept in zip(ids, found, strict=True):
                own = task_kept.validate_python(_by_name(_TASK_FIELDS, kept))
                yield TaskPart(id, own, journals[id], logs[id] or None)
        yield from (Marks(dict(chunk)) for chunk in chunks(marks, 1000))
        yield End()

    def remove(self, projection: Projection, file: Path) -> None:
        """Hides the plan until it is swept. Raises Outdated if it is newer than the projection."""
        answer = self._connection.run(
            "replay/archive_plan", id=projection.plan.id, entry=projection.last_entry, file=str(file)
        )
        require_current(answer)

    def restore(self, projection: Projection, head: Head, parts: Iterable[Part]) -> bool:
        """Returns False if the plan is in the ledger already."""
        restore = Restore(self._connection, projection)
        if not restore.reserve(head):
            return False
        try:
            restore.write(parts)
            self._upgrade.of_plan(head.id, restored=True)
        except Outdated:
            raise Refused(
                "The restore stalled for longer than `lease_seconds`, and was given up. Try again."
            ) from None
        except ExecutorError:
            with suppress(ExecutorError):
                restore.abandon()
            raise
        return True

    def store_result(self, record: PlanRecord, result: dict[str, object]) -> None:
        """Stores the plan's Celery result, unless the plan has changed since `record` was read."""
        plan = record.plan
        stored = encode_result(plan.id, result, moment(plan.updated_at))
        self._connection.run(
            "replay/store_result",
            id=plan.id,
            version=plan.version,
            result_key=result_key(plan.id),
            result=stored,
        )


def _by_name(names: list[str], values: list[str | None]) -> dict[str, str]:
    return {name: value for name, value in zip(names, values, strict=True) if value is not None}
