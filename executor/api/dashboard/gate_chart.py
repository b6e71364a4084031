"""Lays out the small chart of a gate's latest looks."""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from executor.access.finder import Finder
from executor.access.gates import gate_history
from executor.status.gate_views import GateHistoryView, LookView
from executor.status.views import PlanView

_LOOKS = 60
# Places are percentages of the chart. The margin leaves room for a whole dot.
_MARGIN = 8
# A chart with few looks is not stretched over its whole width.
_FEWEST_STEPS = 11


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    look: LookView


@dataclass(frozen=True)
class GateChart:
    gate: GateHistoryView
    dots: list[Dot]
    # The heights of `max` and `min`.
    bounds: list[float]

    @classmethod
    def of(cls, gate: GateHistoryView) -> Self:
        """A look without a value is drawn at the foot, and an infinite one at the edge."""
        bounds = [bound for bound in (gate.max, gate.min) if bound is not None]
        values = [look.value for look in gate.looks if look.value is not None]
        finite = [value for value in (*bounds, *values) if abs(value) < sys.float_info.max / 2]
        low, high = min(finite, default=0), max(finite, default=0)

        def height(value: float | None) -> float:
            if value is None:
                return 100 - _MARGIN / 2
            share = (
                (value - low) / (high - low) if high > low else 0.5 + math.copysign(value != low, value - low)
            )
            return round(_MARGIN + (1 - min(max(share, 0), 1)) * (100 - 3 * _MARGIN), 1)

        step = 96 / max(len(gate.looks) - 1, _FEWEST_STEPS)
        dots = [Dot(round(2 + at * step, 1), height(look.value), look) for at, look in enumerate(gate.looks)]
        return cls(gate, dots, [height(bound) for bound in bounds])


def charts_of(finder: Finder, plan: PlanView) -> Iterator[GateChart]:
    """Yields a chart for each gate, of the wave in which it last looked."""
    for wave in dict.fromkeys(gate.wave for gate in plan.gates):
        names = {gate.name for gate in plan.gates if gate.wave == wave}
        gates = gate_history(finder, plan.id, wave, _LOOKS)
        yield from (GateChart.of(gate) for gate in gates if gate.name in names)
