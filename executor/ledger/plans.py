"""Plans in the ledger."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from executor.domain.errors import BadInput, Damaged, NewerFormat, NotFound, Refused
from executor.domain.events import Millis
from executor.domain.limits import SHORTEST_PREFIX
from executor.domain.plan import Plan
from executor.domain.plan.tally import counters_of
from executor.domain.spec import PlanDefinition
from executor.domain.states import TaskStatus
from executor.domain.task import Task
from executor.domain.view import moment
from executor.ledger.celery_results import encode_result, result_key
from executor.ledger.codec import DEFINITION, EVENTS, FORMAT, TASK
from executor.ledger.connection import Connection, Mark, chunks_by_size, time_of
from executor.ledger.errors import Outdated
from executor.ledger.fields import concurrency_key_of, flat, plan_fields, task_fields
from executor.ledger.fleet import attempt_key
from executor.ledger.plan_record import (
    BATCH,
    CONFIRMATION,
    SCAN,
    AcceptanceTerms,
    Batch,
    CeleryRequest,
    Confirmation,
    NoRoom,
    PlanRecord,
    Scan,
)
from executor.ledger.plan_reply import PlanReply, record_of
from executor.ledger.queue_state import QueueState
from executor.ledger.task_record import Amendment

_CHUNK_TASKS = 250
_CHUNK_PLANS = 100


class Plans:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._key = connection, connection.key
        # A plan's change never changes.
        self._cached_definition = lru_cache(maxsize=256)(self._read_definition)

    def now(self) -> Millis:
        return self._connection.now()

    def get(self, plan_id: str) -> PlanRecord:
        """Raises NotFound."""
        reply = self._connection.run("ledger/plan/read", id=plan_id)
        if isinstance(reply, str):
            raise _not_found(plan_id, file=reply)
        return record_of(PlanReply(*reply), plan_id, self._connection.namespace)

    def read(self, plan_ids: Sequence[str]) -> Iterator[tuple[PlanRecord, Millis]]:
        """Yields each plan with the time of its last event, unless it has gone or cannot be read."""
        done = 0
        while ids := plan_ids[done : done + _CHUNK_PLANS]:
            found = self._connection.run("ledger/plan/read_many", ids=ids)
            done += len(found)
            for plan_id, (reply, last_entry) in zip(ids, found, strict=False):
                if isinstance(reply, str):
                    continue
                # A damaged plan must not hide the others.
                with suppress(NewerFormat, Damaged, ValueError):
                    record = record_of(PlanReply(*reply), plan_id, self._connection.namespace)
                    yield record, time_of(last_entry)

    def definition(self, plan_id: str) -> PlanDefinition:
        return self._cached_definition(plan_id)

    def find(self, reference: str) -> str:
        """The id of the plan with this id, this name (the newest), or this start of an id."""
        with self._connection.redis() as client, client.pipeline(transaction=False) as pipe:
            pipe.zrangebylex(self._key("ids"), f"[{reference}", f"({reference}~", 0, 5)
            pipe.zrevrange(self._key("name", reference), 0, 0)
            ids, named = pipe.execute()
        if reference in ids:
            return reference
        if named:
            return str(named[0])
        if len(reference) < SHORTEST_PREFIX and re.fullmatch("[0-9a-f]*", reference):
            raise NotFound(
                f"There is no plan {reference!r}. Of an id, give at least {SHORTEST_PREFIX} characters."
            )
        if len(ids) == 1:
            return str(ids[0])
        if ids:
            raise BadInput(f"Several plans' ids start with {reference!r}: {', '.join(ids)}.")
        file = self.archived_to(reference) if reference.isalnum() else None
        raise _not_found(reference if file else repr(reference), file)

    def archived_to(self, plan_id: str) -> str | None:
        with self._connection.redis() as client:
            phase, file = client.hmget(self._key("plan", plan_id), "phase", "file")
        return file if phase == "archived" else None

    def newest(self, name: str | None = None, after: Mark | None = None) -> Iterator[Mark]:
        """All, or those with this name."""
        return self._connection.walk(self._key("plans") if name is None else self._key("name", name), after)

    def keyed(self, key: str) -> tuple[str, str] | None:
        """The id and digest of the plan that was submitted with this idempotency key."""
        with self._connection.redis() as client:
            plan_id = client.get(self._key("key", key))
            digest = plan_id and client.hget(self._key("plan", plan_id), "digest")
        return (plan_id, digest) if digest else None

    def store(
        self, plan: Plan, definition: PlanDefinition, tasks: Iterable[Task], undo_reads_outputs: bool
    ) -> None:
        """Store a draft. Nothing of it shows or runs, and it is swept away unless it is accepted."""
        self._write(
            "ledger/plan/create",
            plan,
            change=DEFINITION.encode(definition),
            keep_outputs=int(undo_reads_outputs),
            format=FORMAT,
        )
        position, encoded = 0, ((task, TASK.encode(task)) for task in tasks)
        for chunk in chunks_by_size(encoded, _CHUNK_TASKS, lambda it: len(it[1])):
            answer = self._connection.run(
                "ledger/plan/add_tasks",
                id=plan.id,
                tasks=[
                    (
                        it.id,
                        it.tenant_id,
                        state,
                        " ".join(counters_of(it)),
                        it.queue,
                        concurrency_key_of(it, plan),
                    )
                    for it, state in chunk
                ],
                phase=chunk[0][0].phase,
                events=EVENTS.encode([event for task, _ in chunk for event in task.unsaved]),
                position=position,
            )
            _check_not_gone(answer)
            position += len(chunk)

    def accept(self, plan: Plan, entry: AcceptanceTerms, request: CeleryRequest | None) -> tuple[str, str]:
        """Make the draft real, unless another plan has the key. Returns what `keyed` would. Raises NoRoom."""
        answer = self._write(
            "ledger/plan/accept",
            plan,
            name=plan.name,
            key=plan.key,
            digest=plan.digest,
            total=plan.total,
            has_waves=not plan.opened,
            weight=entry.weight,
            ceilings=entry.ceilings,
            refused=attempt_key(entry.attempt),
            request=request,
        )
        _check_not_gone(answer)
        if len(answer) == 1:
            raise NoRoom({name: int(number) for name, number in json.loads(answer[0]).items()})
        return answer[0], answer[1]

    def save(self, plan: Plan, moves: int | None = None, result: Mapping[str, object] | None = None) -> None:
        """Raises Outdated if the plan has changed, or its tally has since `moves`."""
        stored = result and encode_result(plan.id, result, moment(plan.updated_at))
        self._write("ledger/plan/save", plan, moves=moves, result=stored)

    def amend(
        self, record: PlanRecord, amendments: Sequence[Amendment], progress: Scan | Batch | None = None
    ) -> set[str]:
        """Save the plan and these Tasks. Raises Outdated if the plan has changed.

        Returns the ids of the Tasks that were left out because they have. Only if none was is `progress`
        saved: a scan is stored, and a batch removed.
        """
        tasks = [
            {
                "id": it.task.id,
                "version": it.task.saved_version,
                "leased": it.before.queue_state is QueueState.LEASED,
                "lost": it.before.lost,
                "change": task_fields(it.task),
                "place": it.queue_state or False,
                "starts_over": it.task.status is TaskStatus.PENDING
                and not (it.task.tried or it.task.checkpoint),
            }
            for it in amendments
        ]
        step = {"batch": record.batch_text} if progress else {}
        if isinstance(progress, Scan):
            step = {"scan": SCAN.encode(progress), "scan_was": record.scan_text}
        return set(
            self._write("ledger/plan/amend", record.plan, stale_at=record.stale_at, tasks=tasks, **step)
        )

    def enqueue(self, record: PlanRecord, batches: Sequence[Batch]) -> None:
        """Save the plan, and store an action for anyone to carry out. Raises Outdated."""
        self._write("ledger/plan/enqueue", record.plan, batches=[BATCH.encode(batch) for batch in batches])

    def ask_to_confirm(
        self, plan_id: str, queue_names: Mapping[str, Confirmation], delay: Millis = 0
    ) -> None:
        """Ask the workers of these queues to look at the plan's writes on their named connections."""
        asked = [(queue_name, CONFIRMATION.encode(it)) for queue_name, it in queue_names.items()]
        self._connection.run("ledger/plan/ask_to_confirm", id=plan_id, asked=asked, delay=delay)

    def take_to_confirm(self, queue_name: str) -> str | None:
        """A plan that has asked. Others leave it alone for a lease."""
        return next(iter(self._connection.run("ledger/plan/take_to_confirm", route=queue_name)), None)

    def confirm(self, plan_id: str, queue_name: str, confirmation: Confirmation) -> None:
        self._connection.run(
            "ledger/plan/confirm",
            id=plan_id,
            route=queue_name,
            confirmation=CONFIRMATION.encode(confirmation),
        )

    def clear_dirty(self, record: PlanRecord, due: Millis | None) -> None:
        """The plan needs no look until `due`, unless something has happened since it was read."""
        self._connection.run("ledger/plan/clear_dirty", id=record.plan.id, nudges=record.dirty_marks, due=due)

    def unblock(self, plan_id: str) -> None:
        """Take a chunk of its Tasks out of their tenants' queues."""
        self._connection.run("ledger/plan/waiters", id=plan_id, after=-1, leave=True)

    def rerank(self, plan_id: str) -> None:
        """Give its Tasks the places in their tenants' queues that its priority now earns."""
        after = -1
        while (after := self._connection.run("ledger/plan/waiters", id=plan_id, after=after)) >= 0:
            pass

    def _write(self, script: str, plan: Plan, /, **input: object) -> Any:
        if plan.unsaved:
            input |= {"fields": flat(plan_fields(plan)), "events": EVENTS.encode(plan.unsaved)}
        answer = self._connection.run(
            script,
            id=plan.id,
            version=plan.saved_version,
            ended=plan.status.ended,
            result_key=result_key(plan.id),
            **input,
        )
        if answer == "outdated":
            raise Outdated
        plan.unsaved.clear()
        return answer

    def _read_definition(self, plan_id: str) -> PlanDefinition:
        with self._connection.redis() as client:
            stored = client.get(self._key("plan", plan_id, "change"))
        if stored is None:
            raise NotFound(f"There is no plan {plan_id}.")
        return DEFINITION.decode(stored)


def _not_found(plan: str, file: str | None = None) -> NotFound:
    if file:
        return NotFound(f"Plan {plan} is archived. To bring it back: executor restore {shlex.quote(file)}")
    return NotFound(f"There is no plan {plan}.")


def _check_not_gone(answer: object) -> None:
    if answer == "gone":
        raise Refused(
            "The submission stalled for longer than a lease, or Redis lost a part of it. Submit it again."
        )
