"""Reads all of an ended plan out of the ledger, and writes it back."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, fields
from itertools import groupby
from pathlib import Path
from secrets import token_hex
from typing import Any

from pydantic import TypeAdapter

from executor.domain.errors import ExecutorError, Refused
from executor.domain.task import task_id
from executor.domain.view import moment
from executor.engine.upgrade import Upgrade
from executor.events.history import gone
from executor.ledger.celery_results import encode_result, result_key
from executor.ledger.codec import EVENTS
from executor.ledger.connection import Connection, chunks, chunks_by_size
from executor.ledger.errors import Outdated
from executor.ledger.fields import flat, plan_fields
from executor.ledger.journals import Journals
from executor.ledger.plan_record import PlanRecord
from executor.replay.archive.parts import End, Events, Head, Marks, Part, PlanKept, TaskKept, TaskPart
from executor.replay.projection import Projection
from executor.replay.repair import Repair
from executor.replay.stored import StoredPlans

_PLAN_FIELDS, _TASK_FIELDS = ([field.name for field in fields(it)] for it in (PlanKept, TaskKept))


class Contents:
    def __init__(self, connection: Connection, stored_plans: StoredPlans, upgrade: Upgrade) -> None:
        self._upgrade, self._journals = upgrade, Journals(connection)
        self._connection, self._key, self._stored_plans = connection, connection.key, stored_plans

    def parts(self, plan_id: str, total: int) -> Iterator[Part]:
        with self._connection.redis() as client:
            kept = client.hmget(self._key("plan", plan_id), _PLAN_FIELDS)
            marks = sorted(dict(client.hscan_iter(self._key("plan", plan_id, "marks"), count=1000)).items())
        if not any(kept):
            raise gone(plan_id)
        yield Head(plan_id, TypeAdapter(PlanKept).validate_python(_given(_PLAN_FIELDS, kept)))
        yield from (Events(it.entry, it.events) for it in self._stored_plans.history(plan_id))
        task_kept = TypeAdapter(TaskKept)
        for ids in chunks((task_id(plan_id, at) for at in range(total)), 100):
            with self._connection.redis() as client, client.pipeline(transaction=False) as pipe:
                for id in ids:
                    pipe.hmget(self._key("task", id), _TASK_FIELDS)
                found = pipe.execute()
            journals = self._journals.whole(ids)
            for id, kept in zip(ids, found, strict=True):
                yield TaskPart(id, task_kept.validate_python(_given(_TASK_FIELDS, kept)), journals[id])
        yield from (Marks(dict(chunk)) for chunk in chunks(marks, 1000))
        yield End()

    def remove(self, projection: Projection, file: Path) -> None:
        """Raises Outdated if the plan has moved since the shadow's last event."""
        Repair(self._connection, projection, entry=projection.last_entry).run("archive_plan", file=str(file))

    def restore(self, projection: Projection, head: Head, parts: Iterable[Part]) -> bool:
        """False if the plan is there already."""
        repair = Repair(self._connection, projection, restorer=token_hex(8))
        if not self._reserve(repair, projection, head):
            return False
        try:
            repair.plan()
            for _, alike in groupby(parts, type):
                self._write(repair, projection, alike)
            repair.counters()
            self._upgrade.of_plan(head.id, restored=True)
        except Outdated:
            raise Refused(
                "The restore stalled for longer than a lease, and was given up. Try again."
            ) from None
        except ExecutorError:
            with suppress(ExecutorError):
                repair.run("give_up")
            raise
        return True

    def store_result(self, record: PlanRecord, result: dict[str, object]) -> None:
        plan = record.plan
        stored = encode_result(plan.id, result, moment(plan.updated_at))
        self._connection.run(
            "replay/store_result",
            id=plan.id,
            version=plan.version,
            result_key=result_key(plan.id),
            result=stored,
        )

    def _reserve(self, repair: Repair, projection: Projection, head: Head) -> bool:
        plan = projection.plan
        given = flat({**plan_fields(plan), **_present(head.kept), "name": plan.name, "stored": plan.total})
        while (answer := repair.run("begin_restore", entry=projection.last_entry, fields=given)) == "sweep":
            self._connection.run("ledger/upkeep/sweep", id=plan.id)
        if answer == "busy":
            raise Refused(f"Plan {plan.id} is being restored. If that was cut off, try again after a lease.")
        if isinstance(answer, list):
            raise Refused(f"Plan {plan.id} has changed since this file was written. Restore {answer[0]}.")
        return bool(answer == "ok")

    def _write(self, repair: Repair, projection: Projection, alike: Iterable[Any]) -> None:
        for chunk in chunks(alike, 200):
            if isinstance(chunk[0], Events):
                entries = ((it.entry, EVENTS.encode(it.events)) for it in chunk)
                for some in chunks_by_size(entries, len(chunk), lambda it: len(it[1])):
                    repair.run("restore_part", entries=some, marks={})
            elif isinstance(chunk[0], TaskPart):
                repair.tasks((projection.tasks[it.id], _present(it.kept)) for it in chunk)
                self._write_journals(repair, chunk)
            elif isinstance(chunk[0], Marks):
                for it in chunk:
                    repair.run("restore_part", entries=[], marks=it.marks)

    def _write_journals(self, repair: Repair, tasks: Iterable[TaskPart]) -> None:
        def entries() -> Iterator[tuple[str, int, dict[str, Any], int]]:
            for task in tasks:
                for position, text in enumerate(task.journal):
                    yield task.id, position, self._journals.prepare_archived(task.id, text), len(text)

        # Large entries count too, so that the restore renews its lease between them.
        for chunk in chunks_by_size(entries(), 200, lambda it: it[3]):
            repair.run("restore_journals", entries=[it[:3] for it in chunk])


def _given(names: list[str], values: list[str | None]) -> dict[str, str]:
    return {name: value for name, value in zip(names, values, strict=True) if value is not None}


def _present(kept: PlanKept | TaskKept) -> dict[str, object]:
    return {name: value for name, value in asdict(kept).items() if value is not None}
