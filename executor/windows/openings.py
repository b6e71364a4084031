"""Keeps the coming openings of a plan's windows stored, because admission's scripts know no time zones."""

from itertools import takewhile

from executor.domain.events import Millis
from executor.domain.window import DAY_SECONDS
from executor.ledger.ledger import Ledger
from executor.ledger.plan_record import PlanRecord

_DAY = DAY_SECONDS * 1000
# A weekly window must always have its next opening stored, even if a change of the clocks has taken one away.
_LEAST_AHEAD, _MOST_AHEAD = 15 * _DAY, 22 * _DAY


def keep_openings(ledger: Ledger, record: PlanRecord) -> Millis | None:
    """Renews the plan's openings if that is due. Returns when it is next due, if the plan needs any."""
    plan, until = record.plan, record.closures.openings_until
    if not plan.windows or plan.override_window or plan.status.ended:
        return None
    if until - record.now <= _LEAST_AHEAD:
        until = record.now + _MOST_AHEAD
        coming = [
            takewhile(lambda opening: opening.opens < until, window.openings(record.now))
            for window in plan.windows
        ]
        ledger.plans.store_openings(plan.id, coming, until)
    return until - _LEAST_AHEAD
