"""Claims, commits and reads Tasks in the ledger."""

import json
import math
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

from executor.domain.errors import NotFound
from executor.domain.events import Event, Millis
from executor.domain.hook import Hook
from executor.domain.states import TaskStatus
from executor.domain.task import Task
from executor.domain.trace import Trace
from executor.ledger.admission import StageMessage
from executor.ledger.batcher import Batcher
from executor.ledger.celery_names import celery_id
from executor.ledger.celery_results import encode_result, result_key
from executor.ledger.claims import (
    JOURNAL,
    Claim,
    Commit,
    Gate,
    JournalEntry,
    JournalTopic,
    Lease,
    LeaseLost,
    Receipt,
    RenewedLease,
    Unclaimed,
    Workspace,
)
from executor.ledger.codec import DATA, EVENTS, PLAN, TASK, repairable
from executor.ledger.connection import Connection, chunks, millis, script_input
from executor.ledger.contests import Contests
from executor.ledger.errors import Outdated
from executor.ledger.fields import task_fields
from executor.ledger.journals import Journals
from executor.ledger.logs import Logs
from executor.ledger.queue_state import QueueState
from executor.ledger.task_record import RECORD_FIELDS, Brief, Contest, TaskRecord
from executor.telemetry.metrics import Timed


class _PausedSearch(NamedTuple):
    """How far one call of `blocked_by_paused` got."""

    found: list[str]
    plans_done: int
    # How many blocked Tasks of the next plan it has read.
    start: int


class _Counted(NamedTuple):
    """The last fields of a Brief, which many Tasks of a plan have in common."""

    status: TaskStatus
    wave: int
    held: bool
    queue_state: QueueState
    counters: Sequence[str]
    cause: tuple[str, str] | None


class Tasks:
    def __init__(self, connection: Connection) -> None:
        self.connection, self._key = connection, connection.key
        # A commit's duration is known only afterwards, so it is stored with the next commit that releases a
        # Task.
        self._commit_millis = deque[float]()
        self._claims = Batcher(lambda items: connection.run_batch("ledger/task/claim", items))
        self._commits = Batcher(lambda items: connection.run_batch("ledger/task/commit", items))
        self._contests, self._journals = Contests(connection), Journals(connection)
        self.logs = Logs(connection)

    def claim(self, stage_message: StageMessage, token: str) -> Claim | Unclaimed:
        """Leases the stage to `token`, or says why not. A token may claim again, to reread its Task."""
        answer = self._claims.call(
            script_input(
                id=stage_message.task_id, stage=stage_message.stage, epoch=stage_message.epoch, token=token
            )
        )
        if isinstance(answer, str):
            return Unclaimed(answer)
        numbers, gate, state, outputs, step_state, shared, rival, trace_id, traceparent, tracestate = answer
        now, lease_end, sent_at, locked, losses, newly_lost, contested = numbers
        return Claim(
            stage_message=stage_message,
            task=repairable(TASK, state, stage_message.plan_id, stage_message.task_id),
            workspace=Workspace(
                outputs=DATA.decode(outputs) if outputs else {},
                state=DATA.decode(step_state) if step_state else {},
                shared=DATA.decode(shared) if shared else {},
            ),
            now=now,
            lease_end=lease_end,
            gate=Gate(gate),
            losses=losses,
            newly_lost=bool(newly_lost),
            locked=bool(locked),
            rival=rival or None,
            contested=bool(contested),
            waited=max(now - sent_at, 0) if sent_at else None,
            trace_id=trace_id,
            trace=Trace(traceparent, tracestate or None) if traceparent else None,
        )

    def commit(self, commit: Commit, token: str) -> Receipt:
        """Writes the change atomically, or nothing.

        Raises LeaseLost if the lease or the lock has gone, and Outdated if the Task has changed since it was
        read.
        """
        task, workspace, journal, renewal = commit.task, commit.workspace, commit.journal, commit.renewal
        stage_id, began = celery_id(commit.stage_message), time.perf_counter()
        with suppress(IndexError):
            while self._commit_millis and commit.queue_state is not QueueState.LEASED:
                commit.measures.time(Timed.COMMIT, self._commit_millis.popleft())
        message: dict[str, Any] = dict(commit.call or commit.link or {})
        # These may be large, and decoding them from JSON would take Redis longer than all the rest.
        texts = message.pop("body", ""), message.pop("event", "")
        item = script_input(
            id=task.id,
            token=token,
            nonce=commit.nonce,
            version=task.saved_version,
            fields=task_fields(task),
            queue_state=commit.queue_state.value,
            delay=math.ceil(commit.delay * 1000),
            why=commit.why,
            awaits=commit.awaits,
            needs_lock=commit.needs_lock,
            starts_stage=task.starting,
            subjects=None if commit.subjects is None else " ".join(commit.subjects),
            secret_keys=list(commit.secret_keys) or None,
            needs_confirming=commit.needs_confirming or None,
            message=message or None,
            outputs=DATA.encode(workspace.outputs) if commit.outputs_changed else None,
            step_state=DATA.encode(workspace.state) if workspace.state and task.progress else None,
            journal=journal and self._journals.prepare(task.id, journal, commit.nonce),
            amends_journal=commit.amends_journal,
            renewal=renewal
            and [renewal.step, DATA.encode(renewal.terms), math.ceil(renewal.interval * 1000)],
            result_key=result_key(stage_id),
            result=commit.result and encode_result(stage_id, commit.result, datetime.now(UTC)),
            measures=dict(commit.measures),
        )
        answer = self._commits.call(item, *texts)
        self._commit_millis.append((time.perf_counter() - began) * 1000)
        if isinstance(answer, str):
            raise LeaseLost if answer == "lost" else Outdated
        lease_end, can_admit, can_advance = answer
        return Receipt(lease_end, bool(can_admit), bool(can_advance))

    def renew(self, leases: Iterable[Lease]) -> dict[str, RenewedLease]:
        """Renews the leases, and returns the answers by token. A lease that has expired is left out."""
        return {
            token: RenewedLease(end, bool(terminated), bool(forced))
            for chunk in chunks(
                (lease.token, lease.task_id, lease.step or lease.starting) for lease in leases
            )
            for token, end, terminated, forced in self.connection.run(
                "ledger/task/renew_leases", leases=chunk
            )
        }

    def hand_back(self, lease: Lease, delay: float, why: str) -> None:
        """Releases a Task that this worker cannot read, and changes nothing else of it."""
        self.connection.run(
            "ledger/task/hand_back", id=lease.task_id, token=lease.token, delay=millis(delay), why=why
        )

    def wake(self, task_id: str, why: str, time: Millis) -> None:
        """Ends the Task's wait by `time`, if it still waits for `why`."""
        self.connection.run("ledger/task/wake", id=task_id, why=why, time=time)

    def announce(self, tasks: Sequence[Task]) -> None:
        """Tells subscribers how far these Tasks have come."""
        if not tasks:
            return
        now = self.connection.now()
        by_plan: dict[str, list[Event]] = {}
        for task in tasks:
            by_plan.setdefault(task.plan_id, []).append(task.heartbeat(now))
        self.connection.run(
            "ledger/task/announce", batches=[(plan, EVENTS.encode(by_plan[plan])) for plan in by_plan]
        )

    def holders(self, tenants: Sequence[str]) -> dict[str, str]:
        """Returns, for each of the tenants that is locked, the id of the Task that holds it."""
        held: dict[str, str] = {}
        with self.connection.redis() as client:
            for chunk in chunks(tenants, 1000):
                found = client.hmget(self._key("holders"), chunk)
                held |= {tenant: task for tenant, task in zip(chunk, found, strict=True) if task}
        return held

    def read(self, task_ids: Iterable[str]) -> Iterator[TaskRecord]:
        """Yields the Tasks' records. A Task that is no longer stored is left out."""
        for chunk in chunks(task_ids):
            found = self.connection.pipeline(
                [("HMGET", self._key("task", id), *RECORD_FIELDS, "tenant") for id in chunk]
            )
            rows = [(id, *row) for id, row in zip(chunk, found, strict=True) if row[0]]
            holders = self.holders([tenant for *_, tenant in rows])
            for id, *fields, tenant in rows:
                yield TaskRecord.of(id, fields, holders.get(tenant))

    def outputs(self, task_ids: Iterable[str]) -> Iterator[tuple[str, str, dict[str, Any]]]:
        """Yields the id, the tenant and the sealed outputs of each of the Tasks that has outputs."""
        for chunk in chunks(task_ids):
            found = self.connection.pipeline(
                [("HMGET", self._key("task", id), "tenant", "outputs") for id in chunk]
            )
            for id, (tenant, outputs) in zip(chunk, found, strict=True):
                if outputs:
                    yield id, tenant, DATA.decode(outputs)

    def briefs(self, plan_id: str, positions: Iterable[int]) -> Iterator[Brief]:
        """Yields a Brief for each position. Raises NotFound if the plan has gone."""
        for chunk in chunks(positions, 1000):
            rows = json.loads(self.connection.run("ledger/task/read_briefs", id=plan_id, positions=chunk))
            for position, (tenant, queue_name, counters, queue_state, cause) in zip(chunk, rows, strict=True):
                if not counters:
                    raise NotFound(f"There is no plan {plan_id}.")
                yield Brief(position, tenant, queue_name or "", *_parse_counted(counters, queue_state, cause))

    def blocked(self, plan_id: str) -> Iterator[TaskRecord]:
        for chunk in chunks(self.connection.walk(self._key("plan", plan_id, "blocked")), 50):
            yield from self.read(id for _, id in chunk)

    def blocked_by_paused(self, plan_ids: Sequence[str]) -> set[str]:
        """Returns the plans that have blocked Tasks, all of which wait for paused Tasks."""
        found: set[str] = set()
        for ids in chunks(plan_ids):
            start = 0
            while ids:
                search = self._search_blocked_by_paused(ids, start)
                found.update(search.found)
                ids, start = ids[search.plans_done :], search.start
        return found

    def _search_blocked_by_paused(self, plan_ids: list[str], start: int) -> _PausedSearch:
        return _PausedSearch(*self.connection.run("ledger/plan/blocked_by_paused", ids=plan_ids, start=start))

    def find(self, plan_id: str, tenants: Sequence[str]) -> dict[str, str]:
        """Returns the id of the plan's Task for each of the tenants that the plan has."""
        found: dict[str, str] = {}
        with self.connection.redis() as client:
            serial = client.hget(self._key("plan", plan_id), "serial") or -1
            for chunk in chunks(tenants):
                with client.pipeline(transaction=False) as pipe:
                    for tenant in chunk:
                        pipe.zrangebyscore(self._key("tenant", tenant), serial, serial)
                    listed = zip(chunk, pipe.execute(), strict=True)
                    # A plan that was restored from another server may share its serial number.
                    found |= {tenant: id for tenant, ids in listed for id in ids if id.startswith(plan_id)}
        return found

    def holding(self, plan_id: str, below: int, limit: int) -> list[str]:
        """Returns the ids of the plan's Tasks that hold their tenants, from position `below - 1` down."""
        with self.connection.redis() as client:
            return list(
                client.zrevrangebyscore(self._key("plan", plan_id, "holding"), f"({below}", 0, 0, limit)
            )

    def contests(self, task_ids: Sequence[str]) -> dict[str, Contest]:
        """Returns a Contest for each Task whose tenant another has changed since its plan was submitted."""
        return self._contests.of(task_ids)

    def journals(self, task_ids: Sequence[str]) -> dict[str, list[JournalEntry]]:
        """Returns each Task's whole journal, the oldest entry first."""
        found = self._journals.whole(task_ids)
        return {task_id: list(map(JOURNAL.decode, entries)) for task_id, entries in found.items()}

    def journal_about(self, task_id: str, topic: JournalTopic) -> list[JournalEntry]:
        """Returns the journal's entries on one topic, the oldest first."""
        return self._journals.about(task_id, topic)

    def finally_runs(self, plan_id: str) -> list[str]:
        """Returns the ids of the Tasks that have run the plan's `finally`, the earliest first."""
        with self.connection.redis() as client:
            plan = repairable(PLAN, client.hget(self._key("plan", plan_id), "state") or "", plan_id)
        return [run.task_id for run in plan.hooks.runs if run.hook is Hook.FINALLY]

    def holding_secrets(self, subjects: Sequence[str]) -> set[str]:
        """Returns those of the keys and fields to which some step has written a secret."""
        with self.connection.redis() as client:
            found = client.smismember(self._key("secret_keys"), subjects) if subjects else []
        return {subject for subject, secret in zip(subjects, found, strict=True) if secret}


@lru_cache(maxsize=1024)
def _parse_counted(counters: str, queue_state: str, cause: str | None) -> _Counted:
    names = counters.split()
    status, wave = names[0].split(":")
    return _Counted(
        status=TaskStatus(status),
        wave=int(wave),
        held=f"held:{wave}" in names,
        queue_state=QueueState(queue_state),
        counters=names,
        cause=tuple(json.loads(cause)) if cause else None,
    )
