"""Starts and reads verifications for one caller."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from executor.access.finder import Finder
from executor.domain.errors import NotFound, Refused
from executor.domain.spec import Tenant
from executor.domain.states import TaskStatus
from executor.domain.task import task_id
from executor.domain.values import snake_case
from executor.domain.view import moment
from executor.engine.selection import Selection
from executor.ledger.connection import chunks
from executor.verify.store import Verification, Verifications, not_found
from executor.verify.views import VerificationView, VerifiedTenantView, VerifyResult


@dataclass(frozen=True)
class CallersVerifications:
    """A caller with limits sees only the verifications that were started under the same limits."""

    finder: Finder
    store: Verifications

    def start(self, selection: Selection) -> str:
        """Starts to verify the completed Tasks among those selected. A named Task always gets a result."""
        engine = self.finder.engine
        briefs = list(engine.tasks.briefs(selection.plan_id, selection.positions))
        chosen = [brief for brief in briefs if selection.named or brief.status is TaskStatus.COMPLETED]
        if not chosen:
            what = "plan" if selection.whole else "this wave of plan"
            raise Refused(
                f"No tenant of {what} {selection.plan_id} is COMPLETED, so there is nothing to verify."
            )
        plan = engine.plans.get(selection.plan_id).plan
        return self.store.start(plan, chosen, len(briefs) - len(chosen), self._limits)

    def find(self, id: str) -> Verification:
        verification = self.store.get(str(id))
        if self.finder.permissions.limited and verification.limits != self._limits:
            raise not_found(id)
        return verification

    def describe(self, verification: Verification) -> VerificationView:
        ended = verification.stopped or not verification.pending
        return VerificationView(
            id=verification.id,
            plan_id=verification.plan_id,
            total=verification.total,
            pending=verification.pending,
            counts=verification.counts,
            not_completed=verification.not_completed,
            ended=ended,
            waiting_for=None if ended else self._waiting_for(verification),
            expires_at=moment(verification.expires_at),
        )

    def unserved(self, verification: Verification) -> list[str]:
        """Returns the Celery queues on which the verification has work, and no worker runs."""
        names = self.store.queues_with_work(verification)
        return [
            partition.queue
            for partition in self.finder.engine.plans.get(verification.plan_id).partitions
            if partition.queue_name in names and not (partition.undo or partition.workers)
        ]

    def tenants(self, verification: Verification, start: int = 0) -> Iterator[tuple[int, VerifiedTenantView]]:
        """Yields each tenant after its index. One that has no result yet is unknown."""
        stopped = "the verification was stopped before this tenant had a result"
        unreached = stopped if verification.stopped else "it has not been verified yet"
        for chunk in chunks(self.store.rows(verification, start)):
            ids = [task_id(verification.plan_id, row.position) for _, row in chunk]
            fields = {record.task.id: record.task.tenant for record in self.finder.engine.tasks.read(ids)}
            for id, (index, row) in zip(ids, chunk, strict=True):
                view = VerifiedTenantView(
                    tenant=row.tenant,
                    result=VerifyResult(row.result or VerifyResult.UNKNOWN),
                    detail=row.detail if row.result else unreached,
                    **_beside_the_result(fields.get(id, {"id": row.tenant})),
                )
                yield index, view

    def _waiting_for(self, verification: Verification) -> str | None:
        try:
            if queues := self.unserved(verification):
                return f"no worker is running on {', '.join(queues)}; start one with `executor worker`"
            record = self.finder.engine.plans.get(verification.plan_id)
        except NotFound:  # Workers find the tenants of a plan that has gone to be unknown.
            return None
        if record.in_flight >= record.plan.max_concurrency:
            return "the plan's own Tasks use all of its max_concurrency"
        return None

    @property
    def _limits(self) -> str:
        limits = self.finder.permissions
        queue_names = None if limits.queue_names is None else sorted(limits.queue_names)
        return json.dumps([limits.tenants, queue_names, limits.account])


def _beside_the_result(tenant: Tenant) -> Tenant:
    """Returns the tenant's fields, with `source_` before a name that the result uses."""
    fields, used = {}, {*VerifiedTenantView.model_fields, *map(snake_case, tenant)}
    for name, value in tenant.items():
        if snake_case(name) == "tenant" and value == tenant["id"]:
            continue
        if snake_case(name) in VerifiedTenantView.model_fields:
            name = snake_case(name)
            while name in used:
                name = f"source_{name}"
        fields[name] = value
    return fields
