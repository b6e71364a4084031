"""Plans in the ledger."""

import json
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

from executor.application.records import Cause, Outdated, Place, PlanRecord
from executor.application.views import moment
from executor.domain import limits
from executor.domain.errors import BadInput, NotFound, Refused
from executor.domain.events import Millis
from executor.domain.plan import Plan
from executor.domain.spec import Change, OnConflict
from executor.domain.states import TaskStatus
from executor.domain.task import Task
from executor.infrastructure.celery.results import encode_result, result_key
from executor.infrastructure.ledger.codec import CHANGE, EVENTS, PLAN, TASK
from executor.infrastructure.ledger.connection import Connection

_CHUNK_TASKS = 250
_CHUNK_BYTES = 256 * limits.KIB


class RedisPlans:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._key = connection, connection.key
        # A plan's change never changes.
        self._cached_change = lru_cache(maxsize=256)(self._read_change)

    def now(self) -> Millis:
        return self._connection.now()

    def get(self, plan_id: str) -> PlanRecord:
        now, workers, (phase, state, moves, in_stage), *hashes = self._connection.run("read_plan", id=plan_id)
        if phase != "live":
            raise NotFound(f"There is no plan {plan_id}.")
        counts, places, causes, examples = (dict(zip(it[::2], it[1::2], strict=True)) for it in hashes)
        return PlanRecord(
            plan=PLAN.decode(state),
            counts={TaskStatus(status): int(number) for status, number in counts.items()},
            moves=int(moves or 0),
            places={_place(field): int(number) for field, number in sorted(places.items())},
            in_stage=int(in_stage or 0),
            causes=sorted(
                (_cause(field, number, examples[field]) for field, number in causes.items()),
                key=lambda cause: (-cause.count, cause.code),
            ),
            workers=workers,
            now=now,
        )

    def change(self, plan_id: str) -> Change:
        return self._cached_change(plan_id)

    def find(self, reference: str) -> str:
        """The id of the plan with this id, this name (the newest), or this start of an id."""
        with self._connection.redis() as client, client.pipeline(transaction=False) as pipe:
            pipe.zrangebylex(self._key("ids"), f"[{reference}", f"({reference}~", 0, 5)
            pipe.zrevrange(self._key("name", reference), 0, 0)
            ids, named = pipe.execute()
        if reference in ids:
            return reference
        if named or (reference and len(ids) == 1):
            return str((named or ids)[0])
        if reference and ids:
            raise BadInput(f"Several plans' ids start with {reference!r}: {', '.join(ids)}.")
        raise NotFound(f"There is no plan {reference!r}.")

    def newest(self, limit: int) -> list[str]:
        with self._connection.redis() as client:
            return list(client.zrevrange(self._key("plans"), 0, limit - 1))

    def keyed(self, key: str) -> tuple[str, str] | None:
        with self._connection.redis() as client:
            plan_id = client.get(self._key("key", key))
            digest = plan_id and client.hget(self._key("plan", plan_id), "digest")
        return (plan_id, digest) if digest else None

    def store(self, plan: Plan, change: Change, tasks: Iterable[Task]) -> None:
        self._write("create_plan", plan, change=CHANGE.encode(change), total=plan.total)
        position = 0
        for chunk in _encoded_chunks(tasks):
            answer = self._connection.run(
                "add_tasks",
                id=plan.id,
                tasks=[(task.id, task.tenant_id, state) for task, state in chunk],
                status=chunk[0][0].status,
                events=EVENTS.encode([event for task, _ in chunk for event in task.unsaved]),
                position=position,
            )
            _check_not_gone(answer)
            position += len(chunk)

    def accept(self, plan: Plan, key: str | None, digest: str) -> tuple[str, str]:
        answer = self._write("accept_plan", plan, name=plan.name, key=key, digest=digest)
        _check_not_gone(answer)
        return answer[0], answer[1]

    def save(self, plan: Plan, moves: int | None = None, result: Mapping[str, object] | None = None) -> None:
        answer = self._write(
            "save_plan",
            plan,
            version=plan.saved_version,
            moves=moves,
            result_key=result_key(plan.id),
            result=result and encode_result(plan.id, result, moment(plan.updated_at)),
        )
        if answer == "outdated":
            raise Outdated

    def _write(self, script: str, plan: Plan, /, **input: object) -> list[str] | str:
        # Besides the state, the hash holds what the scripts decide by.
        fields = {
            "state": PLAN.encode(plan),
            "version": plan.version,
            "status": plan.status,
            "max_concurrency": plan.max_concurrency,
            "rank": plan.priority.rank,
            "skip": int(plan.on_conflict is OnConflict.SKIP),
        }
        flat = [str(part) for field in fields.items() for part in field]
        answer: list[str] | str = self._connection.run(
            script, id=plan.id, fields=flat, events=EVENTS.encode(plan.unsaved), **input
        )
        plan.unsaved.clear()
        return answer

    def _read_change(self, plan_id: str) -> Change:
        with self._connection.redis() as client:
            stored = client.get(self._key("plan", plan_id, "change"))
        if stored is None:
            raise NotFound(f"There is no plan {plan_id}.")
        return CHANGE.decode(stored)


def _place(field: str) -> tuple[Place, str]:
    place, _, why = field.partition(":")
    return Place(place), why


def _cause(field: str, number: str, example: str) -> Cause:
    (code, stage), (tenant, message) = json.loads(field), json.loads(example)
    return Cause(code, stage, int(number), tenant, message)


def _encoded_chunks(tasks: Iterable[Task]) -> Iterator[list[tuple[Task, str]]]:
    chunk, size = [], 0
    for task in tasks:
        state = TASK.encode(task)
        chunk.append((task, state))
        size += len(state)
        if len(chunk) == _CHUNK_TASKS or size >= _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _check_not_gone(answer: object) -> None:
    if answer == "gone":
        raise Refused("The submission stalled for longer than a lease, and was given up. Submit it again.")
