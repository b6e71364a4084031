"""Finds the plans whose Tasks wait for a plan, through `requires`."""

from collections.abc import Iterator

from executor.ledger.connection import chunks
from executor.ledger.ledger import Ledger
from executor.status.consequences import Dependent


def dependents_of(ledger: Ledger, plan_id: str) -> list[Dependent]:
    """Returns the plans that wait for this one, and then those that wait for them. No Task is read."""
    active, found = ledger.fleet.active(), list[Dependent]()
    # The list grows as it is walked. A plan joins it only once, because plans may wait in a circle.
    chain = [plan_id]
    for awaited in chain:
        active = [id for id in active if id not in chain]
        waiting = dict(_count_waiting(ledger, active, awaited))
        for record, _ in ledger.plans.read(list(waiting)):
            plan = record.plan
            if not plan.directive:
                chain.append(plan.id)
                found.append(
                    Dependent(
                        plan_id=plan.id,
                        plan_name=plan.name,
                        version=plan.change_version,
                        waits_for=awaited,
                        tenants=waiting[plan.id],
                    )
                )
    return found


def _count_waiting(ledger: Ledger, plan_ids: list[str], awaited: str) -> Iterator[tuple[str, int]]:
    """Reads the sets of sleeping Tasks that ledger/lua/lib/asleep.lua keeps."""
    connection = ledger.tasks.connection
    for ids in chunks(plan_ids):
        keys = [connection.key("plan", id, "asleep", f"requires:{awaited}") for id in ids]
        numbers = connection.pipeline([("ZCARD", key) for key in keys])
        yield from ((id, number) for id, number in zip(ids, numbers, strict=True) if number)
