"""What callers see of a plan's gates."""

from datetime import datetime

from executor.domain.gates.look import Compared, GateStatus
from executor.domain.gates.spec import Worse
from executor.domain.view import View


class SuspectView(View):
    tenant: str
    # None if Prometheus has no value for the tenant.
    value: float | None


class ComparisonView(View):
    result: Compared
    changed: int
    controls: int
    # By how much the changed tenants have moved against the controls. 0.25 is 25% higher.
    difference: float | None


class LookView(View):
    """What one look found at one gate."""

    status: GateStatus
    # The worst value. The largest float stands for infinity.
    value: float | None
    worst: list[SuspectView]
    detail: str
    comparison: ComparisonView | None
    # None before the gate's first look.
    looked_at: datetime | None


class GateView(LookView):
    """A gate, with its latest look."""

    name: str
    # None in a plan without waves.
    wave: str | None
    max: float | None
    min: float | None
    # These two are the keys of `compare`.
    worse: Worse | None
    margin: str | None


class GateHistoryView(GateView):
    """A gate of one wave, with its latest looks, the oldest first."""

    looks: list[LookView]
    # If there are earlier looks, the `before` that gives them.
    earlier: datetime | None
