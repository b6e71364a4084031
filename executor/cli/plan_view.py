"""Prints a plan's status, once or live."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rich.cells import cell_len, set_cell_size
from rich.console import Group
from rich.text import Text

from executor.cli.forecast_view import forecast_lines
from executor.cli.gate_view import gate_lines
from executor.cli.output import logs_command, print_json, printable, printable_lines, stderr, stdout, styled
from executor.domain.plan import count_ended
from executor.domain.states import PlanStatus, TaskStatus
from executor.domain.values import format_duration
from executor.engine.wait import Watcher
from executor.ledger.blockers import BlockerKind
from executor.status.counts import ShownCount, count_words, split_counts
from executor.status.next_command import next_command
from executor.status.plan_state import count_unstarted, explain, is_failure
from executor.status.views import PlanState, PlanView, WaveState, WaveView

_BAR_WIDTH = 30
_CAUSES_SHOWN = 5
_LOG_SECONDS = 2


def report(plan: PlanView, as_json: bool) -> None:
    if as_json:
        print_json(plan)
    else:
        stdout.print(
            Text("\n").join([*_lines(plan), Text.assemble("Next: ", (printable(next_command(plan)), "bold"))])
        )


@contextmanager
def live() -> Iterator[Watcher]:
    """Shows progress on standard error. A terminal is redrawn, and a log gets a line now and then."""
    from rich.live import Live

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


def summary(plan: PlanView | WaveView) -> str:
    hooks = [hook.name for hook in plan.hooks if hook.not_undone] if isinstance(plan, PlanView) else []
    return in_words(count_words(plan), plan.not_undone) + "".join(f"; `{hook}` not undone" for hook in hooks)


def exact_state(plan: PlanView) -> str:
    """Returns what to print after the plan's status, if its state says more."""
    usual = plan.state.name == plan.status.name or plan.state is PlanState.PARTLY_FAILED
    return "" if usual else f" ({plan.state})"


def chosen_summary(plan: PlanView) -> str:
    """Sums up the chosen Tasks, or the whole plan if none were chosen."""
    if plan.chosen is None:
        return summary(plan)
    return in_words(split_counts(plan.chosen, plan.chosen_skipped), plan.chosen_not_undone)


def in_words(counts: Iterable[ShownCount], not_undone: int = 0) -> str:
    remains = f"; {not_undone:,} with effects not undone" * bool(not_undone)
    return ", ".join(f"{count.number:,} {count.words}" for count in counts) + remains


def _lines(plan: PlanView) -> Iterator[Text]:
    yield Text.assemble(
        (printable(plan.name), "bold"),
        printable(f"  version {plan.version}  {plan.id}  "),
        styled(plan.status),
        exact_state(plan),
        (", with effects that are not undone" * (plan.leaves_effects and plan.status.ended), "yellow"),
    )
    yield Text.assemble(_bar(plan), f"  {_ended(plan):,}/{plan.total:,}", _time(plan))
    yield Text(summary(plan))
    if explanation := explain(plan):
        yield Text(explanation)
    yield from _wave_lines(plan.waves)
    yield from _hook_lines(plan)
    yield from gate_lines(plan)
    if plan.chosen is not None:
        yield Text(f"Selected: {chosen_summary(plan) or 'none'}", "bold")
    if plan.over_budget:
        can_go_on = count_unstarted(plan) and not plan.rollback_begun
        way_on = ". To go on, use `retry` or `update --max-failures`." if can_go_on else ""
        yield Text(printable(f"Over budget: {plan.over_budget}{way_on}"), "red")
    if plan.waiting_for:
        lacks_worker = plan.waits_for(BlockerKind.NO_WORKER, BlockerKind.UNSERVED_QUEUE)
        yield Text(printable(f"Waiting: {plan.waiting_for}"), "yellow" if lacks_worker else "")
    yield from map(Text, forecast_lines(plan.windows, plan.forecast))
    for what, reason in (("Freezes", plan.override_freeze), ("Windows", plan.override_window)):
        if reason:
            yield Text(printable(f"{what} overridden: {reason}"), "yellow")
    for cause in plan.failures[:_CAUSES_SHOWN]:
        where = f" in stage {cause.stage}" if cause.stage else ""
        yield Text(printable(f"{cause.count:,} x {cause.code}{where}"), "red" if is_failure(cause) else "dim")
        yield Text(f"    {printable(cause.tenant)}: {printable_lines(cause.message)}")
        if cause.has_log:
            yield Text(f"    Its log: {logs_command(plan.id, cause.tenant)}")
    if others := plan.failures[_CAUSES_SHOWN:]:
        yield Text(f"and {sum(cause.count for cause in others):,} with other causes", "red")
    if plan.dropped:
        yield Text(f"{plan.dropped:,} dropped from the dead letters")
    if plan.not_undone:
        yield Text("`executor tasks` lists what is not undone", "yellow")


def _wave_lines(waves: list[WaveView]) -> Iterator[Text]:
    names = [printable(wave.name) for wave in waves]
    width, states = max(map(cell_len, names), default=0), max((len(wave.state) for wave in waves), default=0)
    for name, wave in zip(names, waves, strict=True):
        done = f"{count_ended(wave.counts):,}/{wave.total:,}"
        yield Text(
            f"  {set_cell_size(name, width)}  {wave.state:<{states}}  {done:>15}  {summary(wave)}",
            "dim" if wave.state is WaveState.CLOSED else "",
        )


def _hook_lines(plan: PlanView) -> Iterator[Text]:
    for hook in plan.hooks:
        if hook.status is TaskStatus.CREATED:
            yield Text(f"{hook.name}: not run", "dim")
            continue
        yield Text.assemble(f"{hook.name}: ", styled(hook.status))
        if hook.failure:
            yield Text(f"    {printable_lines(str(hook.failure))}", "red")
        if hook.failure and hook.has_log:
            yield Text(f"    Its log: executor logs {plan.id} --stage {hook.name}")
        for effect in hook.not_undone:
            yield Text(printable(f"    Not undone: {effect}"), "yellow")


def _ended(plan: PlanView) -> int:
    """Counts the Tasks that are done. In a rollback, that leaves out those still to be undone."""
    ahead = (TaskStatus.COMPLETED, TaskStatus.FAILED) if plan.status is PlanStatus.ROLLING_BACK else ()
    return count_ended(plan.counts) - sum(plan.counts.get(status, 0) for status in ahead)


def _bar(plan: PlanView) -> Text:
    done, ended = plan.counts.get(TaskStatus.COMPLETED, 0), _ended(plan)
    if plan.status in (PlanStatus.ROLLING_BACK, PlanStatus.ROLLED_BACK):
        done = ended - plan.counts.get(TaskStatus.ROLLBACK_FAILED, 0)
    filled = _BAR_WIDTH * ended // plan.total
    # One failure among thousands still gets a cell.
    short = max(filled - _BAR_WIDTH * done // plan.total, 1) if ended > done else 0
    good = max(filled - short, 0)
    full, rest = ("█", "░") if stdout.encoding.startswith("utf") else ("#", "-")
    return Text.assemble(
        (full * good, "green"), ("x" * short, "red"), (rest * (_BAR_WIDTH - good - short), "dim")
    )


def _time(plan: PlanView) -> str:
    if plan.seconds_worked is not None:
        return f"  in {format_duration(round(plan.seconds_worked, 1))}"
    return (
        ""
        if plan.seconds_left is None
        else f"  about {format_duration(max(round(plan.seconds_left), 1))} left"
    )
