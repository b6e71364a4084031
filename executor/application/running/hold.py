"""A worker's hold on one Task: Redis's clock, the lease, and commits under it."""

import time
from collections.abc import Mapping
from typing import Any

from executor.application.ports import Tasks
from executor.application.records import Claim, Commit, LeaseLost, Place, Receipt
from executor.application.running.leases import Lease
from executor.domain.errors import Refused, Unreachable
from executor.domain.events import Millis

_RECONNECT_SECONDS = 0.2


class Hold:
    def __init__(self, tasks: Tasks, lease: Lease, claim: Claim, asked_at: float) -> None:
        self.task, self.workspace = claim.task, claim.workspace
        self.receipt: Receipt | None = None
        self._tasks, self._lease, self._claim = tasks, lease, claim
        self._outputs_changed = False
        # Counted from before the claim was sent, this errs late: a lease never seems longer than it is.
        self._clock_offset = claim.now - asked_at * 1000
        lease.extend(claim.lease_end)

    def now(self) -> Millis:
        return round(self._clock_offset + time.monotonic() * 1000)

    def lease_left(self) -> float:
        if (left := self._lease.end - self.now()) <= 0:
            raise LeaseLost
        return left / 1000

    def time_left(self) -> float:
        self.lease_left()
        return (self.task.current.deadline - self.now()) / 1000

    def keep_output(self, step_id: str, output: Any) -> None:
        self.workspace.outputs[step_id] = output
        self._outputs_changed = True

    def save(self, journal: Mapping[str, Any] | None = None) -> None:
        self.commit(Place.LEASED, journal=journal)

    def commit(
        self,
        place: Place,
        delay: float = 0,
        why: str = "",
        *,
        journal: Mapping[str, Any] | None = None,
        result: str | None = None,
    ) -> None:
        commit = Commit(
            order=self._claim.order,
            task=self.task,
            place=place,
            workspace=self.workspace,
            outputs_changed=self._outputs_changed,
            needs_lock=self._claim.locked,
            delay=delay,
            why=why,
            journal=journal,
            result=result,
        )
        while True:
            try:
                self.receipt = self._tasks.commit(commit, self._lease.token)
                break
            except (Unreachable, Refused):
                # Redis is down or full. Work that is done is worth keeping for as long as the lease lasts.
                time.sleep(_RECONNECT_SECONDS)
                self.lease_left()
        self._lease.extend(self.receipt.lease_end)
        self._outputs_changed = False
        self.task.unsaved.clear()
