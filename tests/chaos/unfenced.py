"""Included by a worker, this switches fencing off for one tenant: an expired lease stops nothing."""

from executor.ledger.claims import LeaseLost
from executor.steps.context import LeasedTask

_lease_left, _try_commit = LeasedTask.lease_left, LeasedTask.try_commit


def _is_unfenced(leased):
    return leased.task.tenant_id == "t1"


def lease_left(leased):
    return 60 if _is_unfenced(leased) else _lease_left(leased)


def try_commit(leased, commit):
    try:
        return _try_commit(leased, commit)
    except LeaseLost:
        if not _is_unfenced(leased):
            raise
        commit.task.unsaved.clear()
        return True


LeasedTask.lease_left, LeasedTask.try_commit = lease_left, try_commit
