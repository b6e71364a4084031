"""A plan as people see it, once or live."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Group
from rich.live import Live
from rich.text import Text

from executor.application.status import NO_WORKER
from executor.application.views import PlanView
from executor.application.wait import Watcher
from executor.cli.output import print_json, printable, stderr, stdout, styled
from executor.domain.plan import count_ended
from executor.domain.states import PlanStatus, TaskStatus
from executor.domain.values import format_duration

_BAR_WIDTH = 30
_CAUSES_SHOWN = 5
_LOG_SECONDS = 2


def report(plan: PlanView, as_json: bool) -> None:
    if as_json:
        print_json(plan)
    else:
        stdout.print(Text("\n").join([*_lines(plan), Text.assemble("Next: ", (_next_command(plan), "bold"))]))


@contextmanager
def live() -> Iterator[Watcher]:
    """Progress on standard error: redrawn on a terminal, else a line now and then, for a log."""
    if stderr.is_terminal and not stderr.is_dumb_terminal:
        with Live(console=stderr, transient=True, auto_refresh=False, redirect_stdout=False) as screen:
            yield lambda plan: screen.update(Group(*_lines(plan)), refresh=True)
        return
    last_line, last_time = "", -float("inf")

    def log(plan: PlanView) -> None:
        nonlocal last_line, last_time
        waits = f"; waiting: {plan.waiting_for}" if plan.waiting_for else ""
        line = printable(f"{plan.name} {plan.id} {plan.status}: {summary(plan)}{waits}")
        if line != last_line and time.monotonic() - last_time >= _LOG_SECONDS:
            last_line, last_time = line, time.monotonic()
            stderr.print(line)

    yield log


def summary(plan: PlanView) -> str:
    return ", ".join(f"{number:,} {status.lower()}" for status, number in plan.counts.items())


def _lines(plan: PlanView) -> Iterator[Text]:
    yield Text.assemble(
        (printable(plan.name), "bold"),
        printable(f"  version {plan.version}  {plan.id}  "),
        styled(plan.status),
    )
    yield Text.assemble(_bar(plan), f"  {count_ended(plan.counts):,}/{plan.total:,}", _time(plan))
    yield Text(summary(plan))
    if plan.waiting_for:
        yield Text(
            printable(f"Waiting: {plan.waiting_for}"), "yellow" if NO_WORKER in plan.waiting_for else ""
        )
    for cause in plan.failures[:_CAUSES_SHOWN]:
        where = f" in stage {cause.stage}" if cause.stage else ""
        yield Text(printable(f"{cause.count:,} x {cause.code}{where}"), "red")
        yield Text(printable(f"    {cause.tenant}: {cause.message}"))
    if others := plan.failures[_CAUSES_SHOWN:]:
        yield Text(f"and {sum(cause.count for cause in others):,} with other causes", "red")


def _bar(plan: PlanView) -> Text:
    done, ended = plan.counts.get(TaskStatus.COMPLETED, 0), count_ended(plan.counts)
    filled = _BAR_WIDTH * ended // plan.total
    # One failure among thousands still gets a cell.
    short = max(filled - _BAR_WIDTH * done // plan.total, 1) if ended > done else 0
    good = max(filled - short, 0)
    full, rest = ("█", "░") if stdout.encoding.startswith("utf") else ("#", "-")
    return Text.assemble(
        (full * good, "green"), ("x" * short, "red"), (rest * (_BAR_WIDTH - good - short), "dim")
    )


def _time(plan: PlanView) -> str:
    if plan.ended_at:
        return f"  in {format_duration(round((plan.ended_at - plan.created_at).total_seconds(), 1))}"
    return (
        ""
        if plan.seconds_left is None
        else f"  about {format_duration(max(round(plan.seconds_left), 1))} left"
    )


def _next_command(plan: PlanView) -> str:
    if plan.status is PlanStatus.PAUSED:
        return f"executor resume {plan.id} --wait"
    if plan.needs_person and plan.blocked_by:
        return f"executor status {plan.blocked_by[0]}"
    if not plan.status.ended:
        return (
            "executor worker"
            if NO_WORKER in (plan.waiting_for or "")
            else f"executor status {plan.id} --watch"
        )
    for status in (TaskStatus.FAILED, TaskStatus.CANCELLED):
        if status in plan.counts:
            return f"executor tasks {plan.id} --status {status}"
    return f"executor tasks {plan.id}"
