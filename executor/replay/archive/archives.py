"""Moves ended plans to files, and restores them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from pydantic_core import to_json

from executor.domain.errors import BadInput, Damaged, NotFound, Overloaded, Refused
from executor.domain.events import EventType
from executor.domain.quota import STORED_BYTES, memory_ceiling
from executor.domain.schedule.execution import Execution
from executor.domain.spec import Priority
from executor.ledger.errors import Outdated
from executor.ledger.ledger import Ledger
from executor.ledger.plan_record import PlanRecord
from executor.replay.archive.contents import Contents
from executor.replay.archive.files import ArchiveFiles
from executor.replay.archive.parts import End, Events, Head, TaskPart
from executor.replay.projection import BrokenHistory, HistoryEntry, Projection
from executor.replay.replay import announce
from executor.replay.stored import StoredPlans
from executor.replay.views import ArchiveView
from executor.status.plans import describe_plan


class _Rebuilt(NamedTuple):
    head: Head
    projection: Projection
    # About how many bytes the plan will take in Redis.
    size: int


@dataclass(frozen=True)
class Archives:
    ledger: Ledger
    stored_plans: StoredPlans
    contents: Contents
    files: ArchiveFiles
    # Finds an execution of a schedule by its id, if the execution is still open.
    open_execution: Callable[[str], Execution | None]

    def archive_all(
        self, plan_ids: Iterable[str], age: float, folder: Path, by: str
    ) -> Iterator[ArchiveView]:
        """Archives the plans that ended at least `age` seconds ago. One that fails does not stop the rest."""
        for plan_id in plan_ids:
            try:
                record = self.ledger.plans.get(plan_id)
                ended_at = record.plan.ended_at
                if ended_at and record.now - ended_at >= age * 1000 and not self._open_execution_of(record):
                    yield self.archive(plan_id, folder, by)
            except NotFound:  # Someone else has just archived it, or its retention has ended.
                continue
            except (Refused, Damaged, BrokenHistory) as error:
                yield ArchiveView(id=plan_id, error=str(error))

    def check(self, plan_id: str) -> PlanRecord:
        """Raises Refused if the plan may not be archived."""
        record = self.ledger.plans.get(plan_id)
        if not record.plan.status.ended:
            raise Refused(f"Plan {plan_id} is {record.plan.status}. Only a plan that has ended is archived.")
        if execution := self._open_execution_of(record):
            raise Refused(f"Plan {plan_id} belongs to execution {execution}, which may yet retry it.")
        return record

    def archive(self, plan_id: str, folder: Path, by: str) -> ArchiveView:
        """Writes the plan to a file and reads that back. Only then is the plan removed from Redis.

        A few hundred bytes for each tenant stay until `projection_ttl`. They keep the idempotency key taken,
        let the plan still supersede earlier ones, and lead from its id to its file.
        """
        record = self.check(plan_id)
        changed_meanwhile = Refused(
            f"Plan {plan_id} changed while it was being archived, so it stays in Redis. Try again."
        )
        with self.files.draft(folder, self.contents.parts(plan_id, record.plan.size)) as draft:
            pairs = zip_longest(self.files.read(draft.path), self.contents.parts(plan_id, record.plan.size))
            if any(read != live for read, live in pairs):
                raise changed_meanwhile
            projection = self._rebuild(draft.path).projection
            last_entry = projection.last_entry
            if next(self.stored_plans.compare(projection), None):
                raise Refused(
                    f"Plan {plan_id} differs from its events, so it stays in Redis. See `executor replay`."
                )
            if projection.last_entry != last_entry or not projection.plan.status.ended:
                raise changed_meanwhile
            # The name includes the history's last entry, so an older archive never replaces a newer one.
            file = draft.keep_as(f"{plan_id}-{last_entry}")
        try:
            self.contents.remove(projection, file)
        except Outdated:
            raise changed_meanwhile from None
        while self.ledger.backlog.sweep(plan_id):
            pass
        with suppress(Refused):  # Redis may still be full.
            announce(self.ledger, EventType.PLAN_ARCHIVED, projection.plan, by=by, file=str(file))
        return _view(record, file)

    def restore(self, file: Path, by: str) -> str:
        """Restores a plan and returns its id. The whole file is checked before anything is written.

        A later plan that is no longer kept cannot supersede the restored one. Only the CHANGED check of a
        rollback then protects that later plan's writes.
        """
        try:
            head, projection, size = self._rebuild(file)
        except BrokenHistory as error:
            raise BadInput(f"{file} is not a whole archive. {error}") from None
        if not projection.plan.status.ended:
            raise BadInput(f"{file} is not a whole archive: its plan has not ended.")
        with suppress(NotFound):
            return self._ensure_result(head.id)
        self._require_room(projection, size)
        if self.contents.restore(projection, head, self.files.read(file)):
            announce(self.ledger, EventType.PLAN_RESTORED, projection.plan, by=by, file=str(file))
        return self._ensure_result(head.id)

    def _ensure_result(self, plan_id: str) -> str:
        """Stores the plan's Celery result. An earlier restore may have been cut off just before this step."""
        if (record := self.ledger.plans.get(plan_id)).plan.status.ended:
            self.contents.store_result(record, describe_plan(self.ledger, record).model_dump(mode="json"))
        return plan_id

    def _require_room(self, projection: Projection, size: int) -> None:
        """Checks Redis's memory as for an urgent plan, because a restore often comes before a rollback."""
        if memory := self.ledger.fleet.memory():
            ceiling = memory_ceiling(memory, Priority.URGENT, size + len(projection.tasks) * STORED_BYTES)
            if (reserved := self.ledger.fleet.unfinished([ceiling.sum])[ceiling.sum]) > ceiling.room:
                why = ceiling.explain(reserved, Priority.URGENT)
                raise Overloaded(
                    f"Plan {projection.plan.id} is not restored: {why}.",
                    retry_after=None if ceiling.never_fits else 60,
                )

    def _rebuild(self, file: Path) -> _Rebuilt:
        parts = self.files.read(file)
        if not isinstance(head := next(parts, None), Head):
            raise BadInput(f"{file} is not an archive of Executor's.")
        projection, task_ids, size, ended = Projection.of(head.id), set(), 0, False
        for part in parts:
            size += len(to_json(part))
            if isinstance(part, Events):
                projection.take([HistoryEntry(part.entry, part.events)])
            elif isinstance(part, TaskPart):
                task_ids.add(part.id)
            ended = isinstance(part, End)
        projection.require_whole()
        if not ended or task_ids != projection.tasks.keys():
            raise BrokenHistory("Its end is missing.")
        size += sum(len(to_json(task.tenant)) for task in projection.tasks.values())
        return _Rebuilt(head, projection, size)

    def _open_execution_of(self, record: PlanRecord) -> str | None:
        """Returns the id of the schedule's execution that submitted the plan, if that is still open."""
        kind, _, execution_id = (record.plan.key or "").partition(":")
        return execution_id if kind == "schedule" and self.open_execution(execution_id) else None


def _view(record: PlanRecord, file: Path) -> ArchiveView:
    plan, failed = record.plan, sum(number for status, number in record.counts.items() if status.failed)
    return ArchiveView(
        id=plan.id,
        name=plan.name,
        status=plan.status,
        total=plan.total,
        dead_letters=failed - record.tally.dropped,
        file=str(file),
    )
