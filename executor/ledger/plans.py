"""Reads and writes plans in the ledger."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple, TypedDict

from executor.domain.errors import BadInput, Damaged, NewerFormat, NotFound, Refused
from executor.domain.events import Millis
from executor.domain.hook import Hook
from executor.domain.limits import SHORTEST_PREFIX
from executor.domain.plan import Plan
from executor.domain.plan.tally import counters_of
from executor.domain.spec import PlanDefinition
from executor.domain.task import Task
from executor.domain.view import moment
from executor.domain.window import Opening
from executor.ledger.amendments import amendment_input, unstarted_input
from executor.ledger.celery_results import encode_result, result_key
from executor.ledger.codec import DEFINITION, EVENTS, FORMAT, TASK
from executor.ledger.connection import Connection, IndexEntry, chunks_by_size, time_of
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
from executor.ledger.task_record import Amendment

_CHUNK_TASKS = 250
_CHUNK_PLANS = 100
_DRAFT_IS_GONE = "The submission stalled for longer than a lease, or Redis lost part of it. Submit it again."


class KeyedPlan(NamedTuple):
    """The plan that has an idempotency key, and the digest of what was submitted with it."""

    id: str
    digest: str


class _PlanChange(TypedDict):
    """The input of lua/lib/write_plan.lua. A plan that has not changed has no `fields` or `events`."""

    id: str
    version: int
    ended: bool
    result_key: str
    fields: list[str] | None
    events: str | None


class _NewTask(NamedTuple):
    """A Task as lua/plan/add_tasks.lua takes it."""

    id: str
    tenant: str
    state: str
    counters: str
    queue_name: str
    concurrency_key: str
    window: str


class Plans:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._key = connection, connection.key
        # A plan's definition never changes.
        self._cached_definition = lru_cache(maxsize=256)(self._read_definition)

    def now(self) -> Millis:
        return self._connection.now()

    def get(self, plan_id: str) -> PlanRecord:
        """Returns the plan as of one moment. Raises NotFound."""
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

    def definition(self, plan_id: str, hook: Hook | None = None) -> PlanDefinition:
        """Returns the definition by which the plan's tenants run, or by which one of its hooks does."""
        definition = self._cached_definition(plan_id)
        return definition.of_hook(hook) if hook else definition

    def find(self, reference: str) -> str:
        """Returns the id of the plan with this id, name or id prefix. A name means its newest plan."""
        with self._connection.redis() as client, client.pipeline(transaction=False) as pipe:
            pipe.zrangebylex(self._key("ids"), f"[{reference}", f"({reference}~", 0, 5)
            pipe.zrevrange(self._key("name", reference), 0, 0)
            pipe.zrevrange(self._key("archived", reference), 0, 0)
            ids, named, archived = pipe.execute()
        if reference in ids:
            return reference
        if named:
            return str(named[0])
        if archived and (file := self.archived_to(archived[0])):
            raise _not_found(archived[0], file)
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
        """Returns the name of the plan's file, if the plan is archived."""
        with self._connection.redis() as client:
            phase, file = client.hmget(self._key("plan", plan_id), "phase", "file")
        return file if phase == "archived" else None

    def archived(self, name: str) -> Iterator[IndexEntry]:
        """Yields the archived plans with this name whose retention has not ended, the newest first."""
        return self._connection.walk(self._key("archived", name), None)

    def newest(self, name: str | None = None, after: IndexEntry | None = None) -> Iterator[IndexEntry]:
        """Yields all plans, or those with this name, the newest first."""
        return self._connection.walk(self._key("plans") if name is None else self._key("name", name), after)

    def keyed(self, key: str) -> KeyedPlan | None:
        """Returns the plan that was submitted with this idempotency key."""
        with self._connection.redis() as client:
            plan_id = client.get(self._key("key", key))
            digest = plan_id and client.hget(self._key("plan", plan_id), "digest")
        return KeyedPlan(plan_id, digest) if digest else None

    def store(
        self, plan: Plan, definition: PlanDefinition, tasks: Iterable[Task], undo_reads_outputs: bool
    ) -> None:
        """Stores a draft. Nothing of it shows or runs, and it is swept away unless it is accepted."""
        self._connection.run(
            "ledger/plan/create",
            **_change_of(plan),
            definition=DEFINITION.encode(definition),
            keep_outputs=int(undo_reads_outputs),
            scheduled=definition.firing is not None,
            format=FORMAT,
        )
        plan.unsaved.clear()
        position, encoded = 0, ((task, _new_task(task, plan)) for task in tasks)
        for chunk in chunks_by_size(encoded, _CHUNK_TASKS, lambda pair: len(pair[1].state)):
            self._add_tasks(plan.id, position, chunk)
            position += len(chunk)

    def accept(self, plan: Plan, terms: AcceptanceTerms, request: CeleryRequest | None) -> KeyedPlan:
        """Makes the draft live and returns it, or returns the plan that has its key. Raises NoRoom."""
        reply = self._connection.run(
            "ledger/plan/accept",
            **_change_of(plan),
            name=plan.name,
            key=plan.key,
            digest=plan.digest,
            total=plan.total,
            is_dirty=not plan.opened or bool(plan.hooks.declared or plan.windows),
            weight=terms.weight,
            ceilings=terms.ceilings,
            refused=attempt_key(terms.attempt),
            request=request,
        )
        plan.unsaved.clear()
        match reply:
            case ["accepted", plan_id, digest]:
                return KeyedPlan(plan_id, digest)
            case ["no_room", sums]:
                raise NoRoom({name: int(number) for name, number in json.loads(sums).items()})
        raise Refused(_DRAFT_IS_GONE)

    def save(
        self,
        plan: Plan,
        moves: int | None = None,
        result: Mapping[str, object] | None = None,
        new_hook: Task | None = None,
    ) -> None:
        """Saves the plan, with the Task of a hook that it starts. With a Celery `result`, the plan ends.

        Raises Outdated if the plan has changed since it was read, or its tally has since `moves`.
        """
        encoded = result and encode_result(plan.id, result, moment(plan.updated_at))
        reply = self._connection.run(
            "ledger/plan/save", **_change_of(plan), moves=moves, result=encoded, hook=_hook_input(new_hook)
        )
        _note_saved(plan, reply)

    def amend(
        self,
        record: PlanRecord,
        amendments: Sequence[Amendment],
        progress: Scan | Batch | None = None,
        moves: int | None = None,
    ) -> set[str]:
        """Saves the plan and these Tasks. Raises Outdated as `save` does.

        Returns the ids of the Tasks that were left out because they changed meanwhile. `progress` is saved
        only if there are none: a scan is then stored, and a batch is removed.
        """
        reply = self._connection.run(
            "ledger/plan/amend",
            **_change_of(record.plan),
            stale_at=record.stale_at,
            moves=moves,
            tasks=[amendment_input(amendment) for amendment in amendments if not amendment.cancels_unstarted],
            unstarted=unstarted_input(
                [amendment.task for amendment in amendments if amendment.cancels_unstarted]
            ),
            scan=SCAN.encode(progress) if isinstance(progress, Scan) else None,
            scan_was=record.scan_text,
            batch=record.batch_text if isinstance(progress, Batch) else None,
        )
        _note_saved(record.plan, reply)
        return set(reply)

    def enqueue(self, record: PlanRecord, batches: Sequence[Batch]) -> None:
        """Saves the plan, and stores an action for any process to carry out. Raises Outdated."""
        encoded = [BATCH.encode(batch) for batch in batches]
        reply = self._connection.run("ledger/plan/enqueue", **_change_of(record.plan), batches=encoded)
        _note_saved(record.plan, reply)

    def ask_to_confirm(
        self, plan_id: str, queue_names: Mapping[str, Confirmation], delay: Millis = 0
    ) -> None:
        """Asks the workers of these queues to check the plan's writes on their named connections."""
        asked = [(name, CONFIRMATION.encode(confirmation)) for name, confirmation in queue_names.items()]
        self._connection.run("ledger/plan/ask_to_confirm", id=plan_id, asked=asked, delay=delay)

    def take_to_confirm(self, queue_name: str) -> str | None:
        """Returns the id of a plan that has asked for a check. Other workers leave it alone for a lease."""
        plan_id: str | None = self._connection.run("ledger/plan/take_to_confirm", queue_name=queue_name)
        return plan_id

    def confirm(self, plan_id: str, queue_name: str, confirmation: Confirmation) -> None:
        encoded = CONFIRMATION.encode(confirmation)
        self._connection.run("ledger/plan/confirm", id=plan_id, queue_name=queue_name, confirmation=encoded)

    def clear_dirty(self, record: PlanRecord, due: Millis | None) -> None:
        """Notes that the plan needs no advancing until `due`, unless it has been marked since it was read."""
        self._connection.run(
            "ledger/plan/clear_dirty", id=record.plan.id, dirty_marks=record.dirty_marks, due=due
        )

    def store_openings(self, plan_id: str, openings: Sequence[Iterable[Opening]], until: Millis) -> None:
        """Stores the openings of each of the plan's windows up to `until`, and has admission look at them."""
        by_number = {
            str(number): " ".join(f"{opens}-{closes}" for opens, closes in coming)
            for number, coming in enumerate(openings, 1)
        }
        self._connection.run(
            "ledger/plan/store_openings", id=plan_id, fields=flat({**by_number, "until": until})
        )

    def unblock(self, plan_id: str) -> None:
        """Makes a chunk of the plan's Tasks stop waiting for their tenants."""
        self._requeue_waiters(plan_id, after=-1, leave=True)

    def rerank(self, plan_id: str) -> None:
        """Gives the plan's Tasks the positions among their tenants' waiters that its priority now earns."""
        after: int | None = -1
        while after is not None:
            after = self._requeue_waiters(plan_id, after=after, leave=False)

    def _requeue_waiters(self, plan_id: str, *, after: int, leave: bool) -> int | None:
        """Returns the position of the last Task of the chunk, or None if there was no Task."""
        last: int | None = self._connection.run("ledger/plan/waiters", id=plan_id, after=after, leave=leave)
        return last

    def _add_tasks(self, plan_id: str, position: int, chunk: Sequence[tuple[Task, _NewTask]]) -> None:
        tasks = [task for task, _ in chunk]
        reply = self._connection.run(
            "ledger/plan/add_tasks",
            id=plan_id,
            position=position,
            tasks=[encoded for _, encoded in chunk],
            phase=tasks[0].phase,
            events=EVENTS.encode([event for task in tasks for event in task.unsaved]),
        )
        if reply == "gone":
            raise Refused(_DRAFT_IS_GONE)

    def _read_definition(self, plan_id: str) -> PlanDefinition:
        with self._connection.redis() as client:
            stored = client.get(self._key("plan", plan_id, "change"))
        if stored is None:
            raise _not_found(plan_id)
        return DEFINITION.decode(stored)


def _change_of(plan: Plan) -> _PlanChange:
    return _PlanChange(
        id=plan.id,
        version=plan.saved_version,
        ended=plan.status.ended,
        result_key=result_key(plan.id),
        fields=flat(plan_fields(plan)) if plan.unsaved else None,
        events=EVENTS.encode(plan.unsaved) if plan.unsaved else None,
    )


def _hook_input(task: Task | None) -> dict[str, object] | None:
    if task is None:
        return None
    stored = {"tenant": task.lock_name, "hook": task.hook, **({"queue": task.queue} if task.queue else {})}
    return {"id": task.id, "stored": flat(stored), "fields": task_fields(task)}


def _note_saved(plan: Plan, reply: object) -> None:
    if reply == "outdated":
        raise Outdated
    plan.unsaved.clear()


def _new_task(task: Task, plan: Plan) -> _NewTask:
    return _NewTask(
        id=task.id,
        tenant=task.tenant_id,
        state=TASK.encode(task),
        counters=" ".join(counters_of(task)),
        queue_name=task.queue,
        concurrency_key=concurrency_key_of(task, plan),
        window=str(task.window or ""),
    )


def _not_found(plan: str, file: str | None = None) -> NotFound:
    if file:
        return NotFound(f"Plan {plan} is archived. To bring it back: executor restore {shlex.quote(file)}")
    return NotFound(f"There is no plan {plan}.")
