"""Changes to a plan as a whole."""

from collections.abc import Callable

from executor.application.ports import Ports
from executor.application.records import Outdated, PlanRecord
from executor.application.status import describe_plan


def pause(ports: Ports, plan_id: str, by: str, reason: str | None) -> None:
    """Once this returns, no new stage starts."""
    _update(ports, plan_id, lambda record: record.plan.pause(by, reason, record.now))


def resume(ports: Ports, plan_id: str, by: str, reason: str | None) -> None:
    _update(ports, plan_id, lambda record: record.plan.resume(record.counts, by, reason, record.now))


def settle(ports: Ports, plan_id: str) -> None:
    """End the plan if all its Tasks have ended. Any number of workers may try at once."""
    _update(ports, plan_id, lambda record: record.plan.settle(record.counts, record.now))


def _update(ports: Ports, plan_id: str, decide: Callable[[PlanRecord], None]) -> None:
    while True:
        record = ports.plans.get(plan_id)
        decide(record)
        plan = record.plan
        try:
            if plan.unsaved and plan.status.ended:
                ports.plans.save(plan, record.moves, describe_plan(ports, record).model_dump(mode="json"))
            elif plan.unsaved:
                ports.plans.save(plan)
        except Outdated:
            continue
        return
