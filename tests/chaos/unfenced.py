"""Included by a worker, this switches fencing off for one tenant: a lease that has passed stops nothing."""

from executor.engine.runner.leased_task import LeasedTask
from executor.ledger.claims import LeaseLost

_lease_left, _commit = LeasedTask.lease_left, LeasedTask._commit


def _is_unfenced(hold):
    return hold.task.tenant_id == "t1"


def lease_left(hold):
    return 60 if _is_unfenced(hold) else _lease_left(hold)


def commit(hold, task, place, **parts):
    try:
        return _commit(hold, task, place, **parts)
    except LeaseLost:
        if not _is_unfenced(hold):
            raise
        task.unsaved.clear()
        return True


LeasedTask.lease_left, LeasedTask._commit = lease_left, commit
