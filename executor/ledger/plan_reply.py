"""Makes a PlanRecord of what lua/lib/read_plan.lua returns."""

import json
from itertools import product, starmap
from typing import Any, NamedTuple

from executor.domain.events import Millis
from executor.domain.plan import Tally
from executor.ledger.blockers import BlockerKind, StartLimit, Throttle
from executor.ledger.celery_names import queue_for
from executor.ledger.closures import Closures
from executor.ledger.codec import PLAN, repairable
from executor.ledger.fields import CANCELLED, paired
from executor.ledger.plan_record import BATCH, CONFIRMATION, SCAN, Cause, Confirmation, Partition, PlanRecord
from executor.ledger.queue_state import QueueState
from executor.ledger.task_record import TaskRecord


class PlanReply(NamedTuple):
    """A live plan, as Redis sends it. A hash comes as a list of names and values, alternating."""

    now: Millis
    state: str
    counters: list[str]
    queue_states: list[str]
    # Each has the last four arguments of `_partition`.
    partitions: list[list[Any]]
    # Each has the arguments of `_start_limit`.
    start_limits: list[list[Any]]
    # Each has the arguments of `_cause`.
    causes: list[list[str]]
    scan: str
    next_batch: str
    batch_count: int
    confirmations: list[str]
    moves: int
    dirty_marks: int
    reach: int
    last_end: Millis
    stale_at: Millis
    # Each has a Task's id, and then its RECORD_FIELDS.
    hooks: list[list[Any]]
    # The fields of Closures.
    closures: list[Any]


def record_of(reply: PlanReply, plan_id: str, namespace: str) -> PlanRecord:
    plan = repairable(PLAN, reply.state, plan_id)
    partitions = zip(product(plan.queues, (False, True)), reply.partitions, strict=False)
    hook_of = {id: hook for hook, id in plan.hooks.task_ids.items()}
    hooks = {hook_of[id]: TaskRecord.of(id, fields, None) for id, *fields in reply.hooks if id in hook_of}
    return PlanRecord(
        plan=plan,
        tally=Tally(_numbers(reply.counters), {hook: stored.task for hook, stored in hooks.items()}),
        hooks=hooks,
        closures=Closures.of(reply.closures),
        moves=reply.moves,
        dirty_marks=reply.dirty_marks,
        queue_states={
            _queue_state(field): number for field, number in sorted(_numbers(reply.queue_states).items())
        },
        partitions=[_partition(namespace, name, undo, *found) for (name, undo), found in partitions],
        start_limits=list(starmap(_start_limit, reply.start_limits)),
        causes=sorted(starmap(_cause, reply.causes), key=_commonest_failure_first),
        scan=SCAN.decode(reply.scan) if reply.scan else None,
        scan_text=reply.scan,
        batch=BATCH.decode(reply.next_batch) if reply.next_batch else None,
        batch_text=reply.next_batch,
        batches=reply.batch_count,
        confirmations={
            queue_name: CONFIRMATION.decode(text) if text else Confirmation()
            for queue_name, text in paired(reply.confirmations).items()
        },
        reach=reply.reach,
        last_end=reply.last_end,
        stale_at=reply.stale_at,
        now=reply.now,
    )


def _numbers(fields: list[str]) -> dict[str, int]:
    return {name: int(number) for name, number in paired(fields).items()}


def _queue_state(field: str) -> tuple[QueueState, str]:
    queue_state, _, why = field.partition(":")
    return QueueState(queue_state), why


def _partition(
    namespace: str, queue_name: str, undo: bool, workers: int, startable: int, runnable: int, throttle: str
) -> Partition:
    kind, _, until = throttle.partition(" ")
    return Partition(
        queue=queue_for(namespace, queue_name, undo=undo),
        queue_name=queue_name,
        undo=undo,
        workers=workers,
        startable=startable,
        runnable=runnable,
        throttle=Throttle(BlockerKind(kind), int(until) if until else None) if kind else None,
    )


def _start_limit(kind: str, limit: int, ready: int) -> StartLimit:
    """A fresh Task's start order is its position. A limit that stops other Tasks too is negative."""
    return StartLimit(BlockerKind(kind), limit if limit >= 0 else None, ready)


def _cause(field: str, number: str, example: str, log_bytes: str) -> Cause:
    code, stage = json.loads(field)
    tenant, message = json.loads(example) if example else ("", "")
    return Cause(code, stage, int(number), tenant, message, int(log_bytes) > 0)


def _commonest_failure_first(cause: Cause) -> tuple[bool, int, str, str]:
    return cause.code == CANCELLED, -cause.count, cause.code, cause.stage
