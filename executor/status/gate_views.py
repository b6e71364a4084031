"""What callers see of a plan's gates."""

from executor.domain.gates.look import GateStatus, Suspect
from executor.domain.view import View


class GateView(View):
    name: str
    status: GateStatus
    value: float | None
    worst: list[Suspect]
    detail: str
