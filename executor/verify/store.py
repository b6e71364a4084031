"""Verifications in Redis. Every key expires.

verification:ID                its terms, and how many tenants have each result
verification:ID:results        a row for each tenant, by its index
verification:ID:pending:QUEUE  the tenants without a result, each as its index and its concurrency key
verifications:QUEUE            the verifications that have work on a queue
verifying:PLAN, :rate          the slots that a plan's verifications use, and their token bucket
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from secrets import token_hex
from typing import NamedTuple

from executor.domain.errors import NotFound
from executor.domain.events import Millis
from executor.domain.plan import Plan
from executor.domain.rate import seconds_between
from executor.domain.task import task_id
from executor.ledger.claims import Lease
from executor.ledger.connection import Connection, chunks, millis
from executor.ledger.task_record import Brief
from executor.verify.views import Finding, VerifyResult

# A verification is kept this long beyond the time that it may need.
_KEPT_SECONDS = 86_400
_SECONDS_A_TENANT = 10
_CHUNK = 1000


class Row(NamedTuple):
    """One tenant of a verification. `result` is None until a worker has stored one."""

    position: int
    tenant: str
    result: str | None = None
    detail: str = ""


@dataclass(frozen=True)
class Verification:
    id: str
    plan_id: str
    # The limits of the caller that started it, as text.
    limits: str
    total: int
    not_completed: int
    queue_names: list[str]
    counts: dict[VerifyResult, int]
    stopped: bool
    expires_at: Millis

    @property
    def pending(self) -> int:
        return self.total - sum(self.counts.values())


@dataclass(frozen=True, eq=False)
class Taken:
    """A tenant that a worker has leased, to verify it."""

    verification_id: str
    plan_id: str
    queue_name: str
    # The tenant's members in the pending set and among the slots.
    item: str
    slot: str
    row: Row
    # The Task of the plan's `before`, or "".
    before_task: str
    # How many leases on the tenant have ended without a result.
    losses: int
    lease: Lease
    at: Millis


class Verifications:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._key = connection, connection.key

    def start(self, plan: Plan, briefs: Sequence[Brief], not_completed: int, limits: str) -> str:
        """Stores a verification of these Tasks, and returns its id. Workers see it only once it is whole."""
        id, pending = token_hex(8), self._pending_by_queue(plan, briefs)
        pace = max(seconds_between(plan.rate) if plan.rate else 0, _SECONDS_A_TENANT / plan.max_concurrency)
        lifetime = millis(_KEPT_SECONDS + len(briefs) * pace)
        expires_at = self._connection.now() + lifetime
        terms = {"plan_id": plan.id, "limits": limits, "total": len(briefs), "not_completed": not_completed}
        terms |= {"queue_names": json.dumps(list(pending)), "expires_at": expires_at}

        def write(command: str, key: str, pairs: Sequence[tuple[object, object]]) -> None:
            with self._connection.redis() as client:
                for chunk in chunks(pairs, _CHUNK):
                    with client.pipeline() as pipe:
                        pipe.execute_command(command, key, *(part for pair in chunk for part in pair))
                        pipe.pexpireat(key, expires_at).execute()

        rows = (json.dumps(Row(brief.position, brief.tenant)) for brief in briefs)
        write("HSET", self._key("verification", id, "results"), list(enumerate(rows)))
        for queue_name, items in pending.items():
            write("ZADD", self._pending_key(id, queue_name), items)
        write("HSET", self._key("verification", id), list(terms.items()))
        for queue_name in pending:
            self._connection.run("verify/offer", id=id, queue_name=queue_name, lifetime=lifetime)
        return id

    def get(self, id: str) -> Verification:
        names = ["plan_id", "limits", "total", "not_completed", "queue_names", "stopped", "expires_at"]
        with self._connection.redis() as client:
            found = client.hmget(self._key("verification", id), *names, *VerifyResult) if id.isalnum() else []
        if not (found and found[0]):
            raise not_found(id)
        plan_id, limits, total, not_completed, queue_names, stopped, expires_at, *counts = found
        return Verification(
            id=id,
            plan_id=plan_id,
            limits=limits,
            total=int(total),
            not_completed=int(not_completed),
            queue_names=json.loads(queue_names),
            counts={result: int(count or 0) for result, count in zip(VerifyResult, counts, strict=True)},
            stopped=bool(stopped),
            expires_at=int(expires_at),
        )

    def rows(self, verification: Verification, start: int = 0) -> Iterator[tuple[int, Row]]:
        """Yields each tenant's index and row, in the plan's order."""
        for indexes in chunks(range(start, verification.total)):
            with self._connection.redis() as client:
                texts = client.hmget(self._key("verification", verification.id, "results"), indexes)
            if None in texts:
                raise not_found(verification.id)
            yield from zip(indexes, (Row(*json.loads(text)) for text in texts), strict=True)

    def queues_with_work(self, verification: Verification) -> list[str]:
        names = verification.queue_names
        found = self._connection.pipeline(
            [("EXISTS", self._pending_key(verification.id, name)) for name in names]
        )
        return [name for name, exists in zip(names, found, strict=True) if exists]

    def stop(self, verification: Verification) -> None:
        """Drops the tenants that have no result. Those under way end when their leases are next renewed."""
        key = self._key("verification", verification.id)
        with self._connection.redis() as client, client.pipeline() as pipe:
            pipe.unlink(*(self._pending_key(verification.id, name) for name in verification.queue_names))
            pipe.hset(key, "stopped", 1).pexpireat(key, verification.expires_at).execute()

    def take(self, queue_name: str, room: int) -> tuple[list[Taken], float | None]:
        """Leases up to `room` tenants. Also returns the seconds until a plan's rate allows more."""
        token = token_hex(8)
        now, next_in, leases = self._connection.run(
            "verify/take", queue_name=queue_name, token=token, room=room
        )
        taken = []
        for id, plan_id, before_task, item, slot, text, losses, lease_end in leases:
            row = Row(*json.loads(text))
            lease = Lease(task_id(plan_id, row.position), token, lease_end)
            taken.append(Taken(id, plan_id, queue_name, item, slot, row, before_task, losses, lease, now))
        return taken, None if next_in < 0 else next_in / 1000

    def renew(self, leased: Sequence[Taken], *, hand_back: bool = False) -> None:
        """Renews the leases, and terminates those that have ended."""
        leases = [
            (each.verification_id, each.plan_id, each.queue_name, each.item, each.slot) for each in leased
        ]
        ends = self._connection.run("verify/renew", leases=leases, hand_back=hand_back)
        for taken, end in zip(leased, ends, strict=True):
            taken.lease.extend(end)
            taken.lease.terminated |= hand_back or not end

    def finish(self, taken: Taken, finding: Finding | None) -> None:
        """Frees the tenant's slot. Without a finding, the tenant is due again when its lease ends."""
        self._connection.run(
            "verify/finish",
            id=taken.verification_id,
            plan_id=taken.plan_id,
            queue_name=taken.queue_name,
            item=taken.item,
            slot=taken.slot,
            result=finding and finding.result,
            row=finding and json.dumps(Row(taken.row.position, taken.row.tenant, *finding)),
        )

    def _pending_by_queue(self, plan: Plan, briefs: Sequence[Brief]) -> dict[str, list[tuple[int, str]]]:
        """Gives each Task a turn and an item. Groups alternate, so that a full one hides no other."""
        pending, turns = defaultdict[str, list[tuple[int, str]]](list), Counter[str]()
        for index, (brief, groups) in enumerate(zip(briefs, self._groups(plan, briefs), strict=True)):
            turns[groups] += 1
            pending[brief.queue_name].append((turns[groups] - len(briefs) - 1, f"{index} {groups}"))
        return pending

    def _groups(self, plan: Plan, briefs: Sequence[Brief]) -> Iterator[str]:
        """Yields each Task's concurrency key."""
        if not plan.max_concurrency_per:
            yield from [""] * len(briefs)
            return
        for chunk in chunks(briefs, _CHUNK):
            reads = [("HGET", self._key("task", task_id(plan.id, each.position)), "class") for each in chunk]
            yield from (groups or "" for groups in self._connection.pipeline(reads))

    def _pending_key(self, id: str, queue_name: str) -> str:
        return self._key("verification", id, "pending", queue_name)


def not_found(id: str) -> NotFound:
    return NotFound(f"There is no verification {id!r}. One is kept for about a day.")
