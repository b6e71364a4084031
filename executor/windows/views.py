"""What callers see of windows, freezes and forecasts."""

from datetime import datetime
from typing import Self

from executor.domain.events import Millis
from executor.domain.freeze import Freeze
from executor.domain.view import View, moment


class FreezeView(View):
    name: str
    reason: str
    # Whether it is in force now.
    active: bool
    starts_at: datetime
    # It is null for a freeze that lasts until it is lifted.
    ends_at: datetime | None
    # Each is null if the freeze covers every tenant, or the plans of every scope.
    tenants: list[str] | None
    scope: str | None
    created_by: str
    created_at: datetime

    @classmethod
    def of(cls, freeze: Freeze, now: Millis) -> Self:
        return cls(
            name=freeze.name,
            reason=freeze.reason,
            active=freeze.is_in_force(now),
            starts_at=moment(freeze.starts),
            ends_at=moment(freeze.ends) if freeze.ends else None,
            tenants=list(freeze.tenants) or None,
            scope=freeze.scope,
            created_by=freeze.created_by,
            created_at=moment(freeze.created_at),
        )


class WindowView(View):
    """One of a plan's windows that has tenants still to start."""

    # Such as `01:00-05:00 mon,tue Europe/Berlin`.
    text: str
    # How many of its tenants have yet to start, in all waves.
    pending: int
    open: bool
    # Its current or next opening. `closes_at` is the latest start, so the cutoff is taken off.
    opens_at: datetime
    closes_at: datetime


class ForecastView(View):
    # When a window next opens, or a freeze ends, for a tenant that then waits for nothing else.
    next_opening: datetime | None
    # It is null if the plan waits for a freeze with no end, or would take over a year.
    ends_at: datetime | None
    # Whether it rests on the plan's own pace, with no person needed. If not, it is the best case.
    measured: bool
    # What it rests on, in words.
    basis: str
