"""Refuses a plan that the fleet has no room for, saying why and when to try again."""

import logging
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from pydantic_core import to_json

from executor.domain.errors import Damaged, ExecutorError, NotFound, Overloaded
from executor.domain.events import Event, EventType
from executor.domain.plan.lifecycle import pace
from executor.domain.quota import Ceiling, ceilings
from executor.domain.values import format_duration
from executor.ledger.ledger import Ledger
from executor.ledger.plan_record import AcceptanceTerms, NoRoom
from executor.planfile.checks.plan import CheckedPlan
from executor.steps.weight import plan_bytes, weight_of
from executor.telemetry.metrics import Counted, Measures

log = logging.getLogger(__name__)
_LONGEST_WAIT_SECONDS, _DEFAULT_WAIT_SECONDS = 600, 60
_PLANS_SAMPLED = 50


@dataclass
class Intake:
    """Decides whether one plan fits within the quotas and Redis's memory."""

    ledger: Ledger
    checked: CheckedPlan
    submitter: str
    by: str

    @cached_property
    def _ceilings(self) -> list[Ceiling]:
        definition, tenants, fleet = self.checked.definition, self.checked.tenants, self.ledger.fleet
        memory = fleet.memory()
        size = plan_bytes(definition, len(tenants), len(to_json(tenants))) if memory else 0
        return list(ceilings(definition, len(tenants), size, self.submitter, fleet.quotas(), memory))

    @property
    def _plan_identity(self) -> str:
        """Returns a key that is the same each time this plan is submitted, under which refusals are kept."""
        definition = self.checked.definition
        return to_json([self.submitter, definition.name, definition.version]).decode()

    def terms(self) -> AcceptanceTerms:
        """Returns the terms for accepting the plan.

        Raises NoRoom now, so that a refused plan is not stored.
        """
        room = {ceiling.sum: ceiling.room for ceiling in self._ceilings}
        sums = self.ledger.fleet.unfinished(list(room))
        if any(sums[name] > most for name, most in room.items()):
            raise NoRoom(sums)
        return AcceptanceTerms(weight_of(self.checked.definition), room, self._plan_identity)

    def earlier_refusals(self) -> list[dict[str, object]]:
        return self.ledger.fleet.refusals(self._plan_identity)

    def refusal(self, sums: Mapping[str, int]) -> Overloaded:
        exceeded = [ceiling for ceiling in self._ceilings if sums[ceiling.sum] > ceiling.room]
        ceiling = next((ceiling for ceiling in exceeded if ceiling.never_fits), exceeded[0])
        why = ceiling.explain(sums[ceiling.sum], self.checked.definition.priority)
        if ceiling.never_fits:
            return self._announce(ceiling.code, why, None, "It can never fit: split it, or raise the limit.")
        if ceiling.code == "MEMORY":
            wait, hint = _DEFAULT_WAIT_SECONDS, ", or make room with `executor archive`"
        elif speed := self._tasks_per_second(of_all=ceiling.code == "QUOTA"):
            wait, hint = min(math.ceil((sums[ceiling.sum] - ceiling.room) / speed), _LONGEST_WAIT_SECONDS), ""
        else:
            wait = _DEFAULT_WAIT_SECONDS
            hint = "; no plan that fills it is ending Tasks now (see `executor plans`)"
        return self._announce(ceiling.code, why, wait, f"Try again in {format_duration(wait)}{hint}.")

    def _tasks_per_second(self, *, of_all: bool) -> float:
        """Returns how fast Tasks are ending in the running plans that count against the quota."""
        speed = 0.0
        for plan_id in self.ledger.fleet.active(_PLANS_SAMPLED):
            with suppress(NotFound, Damaged):
                record = self.ledger.plans.get(plan_id)
                own = of_all or record.plan.submitter.lower() == self.submitter.lower()
                if own and record.workers and (record.in_flight or record.paced):
                    speed += pace(record.plan, record.tally, record.now) or 0
        return speed

    def _announce(self, code: str, why: str, retry_after: int | None, advice: str) -> Overloaded:
        definition = self.checked.definition
        data = {
            "code": code,
            "reason": why,
            "retry_after": retry_after,
            "name": definition.name,
            "version": definition.version,
            "priority": definition.priority.value,
            "total": len(self.checked.tenants),
            "submitter": self.submitter,
            "by": self.by,
        }
        try:
            event = Event(EventType.PLAN_REFUSED, self.ledger.plans.now(), data)
            self.ledger.fleet.notify(
                event, measures=Measures().count(Counted.REFUSALS, code.lower()), refused=self._plan_identity
            )
        except ExecutorError as error:
            log.warning("The refusal of plan %s could not be recorded: %s", definition.name, error)
        return Overloaded(f"Plan {definition.name} is refused: {why}. {advice}", code, retry_after)
