"""Waits for a plan."""

import time
from collections.abc import Callable

from executor.application.ports import Ports
from executor.application.records import PlanRecord
from executor.application.status import describe_plan, is_quiet
from executor.application.views import PlanView
from executor.domain.errors import ExecutorError, Unreachable

_POLL_SECONDS = 0.1
# A watcher outlasts a restart of Redis that takes no longer than this.
_PATIENCE_SECONDS = 5

Watcher = Callable[[PlanView], None]
# Starts a worker if the plan needs one and this process may. True while that worker is starting.
ProvideWorker = Callable[[PlanRecord], bool]


class WaitTimeout(ExecutorError, TimeoutError):
    """The time passed first. The plan goes on; `plan` is how it stood."""

    def __init__(self, plan: PlanView) -> None:
        super().__init__(f"Plan {plan.id} did not end in time. It is {plan.status}.")
        self.plan = plan


def wait(
    ports: Ports,
    plan_id: str,
    timeout: float | None,
    watch: Watcher | None,
    provide_worker: ProvideWorker,
    *,
    until_quiet: bool,
) -> PlanView:
    """Until the plan ends or needs a person; with `until_quiet`, also until its running stages have ended."""
    started = last_seen = time.monotonic()
    while True:
        try:
            record = ports.plans.get(plan_id)
            plan = describe_plan(ports, record)
        except Unreachable:
            if time.monotonic() - last_seen > _PATIENCE_SECONDS:
                raise
            time.sleep(_POLL_SECONDS)
            continue
        last_seen = time.monotonic()
        over = plan.status.ended or (plan.needs_person and (not until_quiet or is_quiet(record)))
        late = timeout is not None and last_seen - started >= timeout
        if not (over or late) and provide_worker(record):
            plan = plan.model_copy(update={"waiting_for": "a worker to start"})
        if watch:
            watch(plan)
        if over:
            return plan
        if late:
            raise WaitTimeout(plan)
        time.sleep(_POLL_SECONDS)
