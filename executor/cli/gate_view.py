"""Prints a plan's gates."""

from collections.abc import Iterator

from rich.text import Text

from executor.cli.output import printable
from executor.status.views import PlanView


def gate_lines(plan: PlanView) -> Iterator[Text]:
    for gate in plan.gates:
        yield Text(printable(f"Gate {gate.name}: {gate.status}; {gate.detail}"))
