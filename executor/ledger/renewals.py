"""Hands the due renewals of `renew` steps out to workers."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

from executor.domain.task import plan_id_of
from executor.ledger.codec import DATA
from executor.ledger.connection import Connection
from executor.telemetry.metrics import Counted, Measures


@dataclass(frozen=True)
class DueRenewal:
    task_id: str
    step: str
    terms: dict[str, Any]

    @property
    def plan_id(self) -> str:
        return plan_id_of(self.task_id)


class TakenRenewals(NamedTuple):
    due: list[DueRenewal]
    # The seconds until more are due. None if no Task has a renewal.
    next_in: float | None


class Renewals:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def take(self) -> TakenRenewals:
        """Returns the due renewals, and postpones each by its interval so that no other worker takes it."""
        next_in, tasks = self._connection.run("ledger/task/take_renewals")
        due = [
            DueRenewal(task_id, step, DATA.decode(terms))
            for task_id, undoing, renewals in tasks
            for step, terms in json.loads(renewals).items()
            # An undo runs only its own renewals. Those of forward steps would extend the expiries that it
            # restores.
            if _of_undo(step) == bool(undoing)
        ]
        return TakenRenewals(due, None if next_in < 0 else next_in / 1000)

    def is_valid(self, renewal: DueRenewal) -> bool:
        """Tells whether the renewal's Task still holds the tenant, and has not begun an undo since."""
        return bool(
            self._connection.run(
                "ledger/task/check_renewal", id=renewal.task_id, undoing=_of_undo(renewal.step)
            )
        )

    def give_back(self, renewal: DueRenewal) -> None:
        """Makes the renewal due again soon, so that another worker can try it."""
        self._connection.run("ledger/task/return_renewal", id=renewal.task_id)

    def count(self, outcome: str) -> None:
        self._connection.run("ledger/upkeep/count", measures=Measures().count(Counted.RENEWALS, outcome))


def _of_undo(step: str) -> bool:
    return step.startswith("-")
