"""Prints a plan's gates."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from executor.cli.output import print_table, printable, stdout
from executor.domain.gates.look import GateStatus, shown
from executor.domain.request import Action
from executor.domain.view import clock, fine_clock
from executor.status.gate_views import GateHistoryView, GateView, LookView
from executor.status.views import PlanView, WaveState

_STYLES = {GateStatus.PASSING: "green", GateStatus.FAILED: "red", GateStatus.WAITING: "dim"}


def gate_lines(plan: PlanView) -> Iterator[Text]:
    for gate in plan.gates:
        yield Text.assemble(_heading(gate), printable(f"; {gate.detail}"))
        if gate.worst and gate.status not in (GateStatus.PASSING, GateStatus.WAITING):
            yield Text(printable(f"    Worst: {_worst(gate)}"))
    statuses = {gate.status for gate in plan.gates}
    if GateStatus.FAILED in statuses and plan.stopped_by and not plan.rollback_begun:
        yield Text("A gate has stopped the plan. Use `rollback`, or `retry` to look again.", "red")
    elif (
        statuses and plan.stopped_by and not (plan.rollback_begun or any(hook.failure for hook in plan.hooks))
    ):
        yield Text(printable(f"Stopped: {plan.stopped_by}. To go on, use `retry`."), "red")
    elif Action.APPROVE in plan.actions and all(wave.state is not WaveState.APPROVAL for wave in plan.waves):
        by_itself = " It goes on by itself if the data comes back." * (GateStatus.NO_DATA in statuses)
        yield Text(
            f"A gate holds the plan.{by_itself} Use `approve --reason` to go on, or `rollback`.", "yellow"
        )


def print_history(gates: Sequence[GateHistoryView]) -> None:
    for index, gate in enumerate(gates):
        stdout.print(Text("\n" * bool(index)) + _heading(gate))
        if gate.earlier:
            stdout.print(f"For earlier looks, add --before {fine_clock(gate.earlier)}", style="dim")
        if gate.looks:
            print_table(("TIME", "STATUS", "VALUE", "WORST", "DETAIL"), map(_row, gate.looks))


def _row(look: LookView) -> tuple[str, ...]:
    time, worst = clock(look.looked_at) if look.looked_at else "", look.worst[0].tenant if look.worst else "-"
    return time, look.status, "-" if look.value is None else shown(look.value), worst, look.detail


def _heading(gate: GateView) -> Text:
    rules = [
        f"{name} {bound:g}" for name, bound in (("min", gate.min), ("max", gate.max)) if bound is not None
    ]
    rules += [f"at most {gate.margin} {gate.worse} than controls"] if gate.worse else []
    wave = f" in wave {gate.wave}" if gate.wave else ""
    return Text.assemble(
        printable(f"Gate {gate.name}{wave} ({', '.join(rules)}): "),
        (gate.status, _STYLES.get(gate.status, "yellow")),
        "" if gate.value is None else f" at {shown(gate.value)}",
    )


def _worst(look: LookView) -> str:
    return ", ".join(
        f"{suspect.tenant} ({'no data' if suspect.value is None else shown(suspect.value)})"
        for suspect in look.worst
    )
