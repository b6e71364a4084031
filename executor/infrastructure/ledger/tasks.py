"""Tasks in the ledger."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import count

from executor.application.records import (
    Claim,
    Commit,
    Duplicate,
    LeaseLost,
    Order,
    Outdated,
    Place,
    Receipt,
    TaskRecord,
    Workspace,
)
from executor.domain.events import Event, EventType, Millis
from executor.domain.task import Task
from executor.infrastructure.celery.names import celery_id
from executor.infrastructure.celery.results import encode_result, result_key
from executor.infrastructure.ledger.codec import DATA, EVENTS, TASK
from executor.infrastructure.ledger.connection import Connection, chunks


class RedisTasks:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._key = connection, connection.key

    def claim(self, order: Order, token: str) -> Claim | Duplicate:
        answer = self._connection.run(
            "claim", id=order.task_id, stage=order.stage, ticket=order.ticket, token=token
        )
        if isinstance(answer, str):
            return Duplicate(twin=answer == "twin")
        now, lease_end, paused, locked, state, outputs, step_state, losses, newly_lost, rival = answer
        return Claim(
            order=order,
            task=TASK.decode(state),
            workspace=Workspace(*(DATA.decode(part) if part else {} for part in (outputs, step_state))),
            now=now,
            lease_end=lease_end,
            plan_paused=bool(paused),
            losses=losses,
            newly_lost=bool(newly_lost),
            locked=bool(locked),
            rival=rival or None,
        )

    def commit(self, commit: Commit, token: str) -> Receipt:
        task, workspace, journal = commit.task, commit.workspace, commit.journal
        cause, example = _cause(task)
        stage_id = celery_id(commit.order)
        answer = self._connection.run(
            "commit",
            id=task.id,
            token=token,
            nonce=commit.nonce,
            version=task.saved_version,
            new_version=task.version,
            state=TASK.encode(task),
            status=task.status,
            stage=task.stage,
            deadline=task.progress.deadline if task.progress else None,
            events=EVENTS.encode(task.unsaved) if task.unsaved else None,
            place=commit.place,
            delay=math.ceil(commit.delay * 1000),
            why=commit.why,
            needs_lock=commit.needs_lock,
            starts_stage=any(event.type is EventType.STAGE_STARTED for event in task.unsaved),
            outputs=DATA.encode(workspace.outputs) if commit.outputs_changed else None,
            step_state=DATA.encode(workspace.state) if workspace.state else None,
            journal_field=f"journal:{task.stage}:{task.current.step}" if journal else None,
            journal=DATA.encode(dict(journal)) if journal else None,
            cause=cause,
            example=example,
            result_key=result_key(stage_id),
            result=commit.result and encode_result(stage_id, commit.result, datetime.now(UTC)),
        )
        if isinstance(answer, str):
            raise LeaseLost if answer == "lost" else Outdated
        return Receipt(answer[0], bool(answer[1]), bool(answer[2]))

    def renew(self, tokens: Mapping[str, str]) -> dict[str, Millis]:
        return {
            token: end
            for leases in chunks(tokens.items())
            for token, end in self._connection.run("renew", leases=leases)
        }

    def announce(self, tasks: Sequence[Task]) -> None:
        if not tasks:
            return
        now = self._connection.now()
        by_plan: dict[str, list[Event]] = {}
        for task in tasks:
            by_plan.setdefault(task.plan_id, []).append(task.heartbeat(now))
        self._connection.run("announce", batches=[(plan, EVENTS.encode(by_plan[plan])) for plan in by_plan])

    def holders(self, tenants: Sequence[str]) -> dict[str, str]:
        held: dict[str, str] = {}
        with self._connection.redis() as client:
            for chunk in chunks(tenants, 1000):
                found = client.hmget(self._key("holders"), chunk)
                held |= {tenant: task for tenant, task in zip(chunk, found, strict=True) if task}
        return held

    def read(self, task_ids: Iterable[str]) -> Iterator[TaskRecord]:
        for chunk in chunks(task_ids):
            with self._connection.redis() as client, client.pipeline(transaction=False) as pipe:
                for task_id in chunk:
                    pipe.hmget(self._key("task", task_id), "state", "place", "why", "tenant")
                rows = [row for row in pipe.execute() if row[0]]
            holders = self.holders([tenant for *_, tenant in rows])
            for state, place, why, tenant in rows:
                yield TaskRecord(TASK.decode(state), Place(place), why or "", holders.get(tenant))

    def blocked(self, plan_id: str) -> Iterator[TaskRecord]:
        return self._listed(self._key("plan", plan_id, "blocked"))

    def of_tenant(self, tenant: str) -> Iterator[TaskRecord]:
        return self._listed(self._key("tenant", tenant))

    def journal(self, task_id: str) -> dict[tuple[int, int], dict[str, object]]:
        """The undo records, by stage and step."""
        with self._connection.redis() as client:
            fields = client.hgetall(self._key("task", task_id))
        parts = {name: name.split(":") for name in fields if name.startswith("journal:")}
        return {
            (int(stage), int(step)): DATA.decode(fields[name]) for name, (_, stage, step) in parts.items()
        }

    def _listed(self, zset: str, page: int = 50) -> Iterator[TaskRecord]:
        """Highest score first."""
        for start in count(0, page):
            with self._connection.redis() as client:
                task_ids = client.zrevrange(zset, start, start + page - 1)
            yield from self.read(task_ids)
            if len(task_ids) < page:
                return


def _cause(task: Task) -> tuple[str, str] | tuple[None, None]:
    """How the status view groups a Task that fell short, and the example that it shows."""
    if failure := task.failure:
        return json.dumps([failure.code, failure.stage]), json.dumps([task.tenant_id, failure.message])
    if task.reason:
        return json.dumps(["CANCELLED", ""]), json.dumps([task.tenant_id, task.reason])
    return None, None
