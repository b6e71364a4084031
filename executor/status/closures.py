"""Describes what a plan's windows and freezes hold up, and when the plan will end.

Time alone closes a window or begins a freeze, and admission reaches a Task only when its turn comes. So the
counts here come from the Tasks that have yet to start, and not from those that are asleep.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from executor.domain.events import Millis
from executor.domain.freeze import Freeze
from executor.domain.plan import Plan
from executor.domain.plan.lifecycle import is_stopped, pace, seconds_left, watch_ends_at
from executor.domain.states import PlanStatus, TaskStatus
from executor.domain.task import Task
from executor.domain.view import clock, moment
from executor.ledger.blockers import BlockerKind
from executor.ledger.closures import NEVER
from executor.ledger.ledger import Ledger
from executor.ledger.plan_record import PlanRecord
from executor.ledger.task_record import Brief
from executor.status.pending_groups import Group, groups_in, groups_of, read_groups
from executor.status.views import BlockerView
from executor.status.wording import plan_blocker, task_blocker
from executor.windows.cohorts import Cohort
from executor.windows.forecast import Outlook, describe_windows, forecast
from executor.windows.views import ForecastView, WindowView

_RUN_OUT = "a worker to work out when the windows open"


@dataclass(frozen=True)
class Pending:
    """A plan's tenants that have yet to start. It is empty if no window or freeze bears on them."""

    record: PlanRecord
    groups: Mapping[Group, int]

    @cached_property
    def stopped(self) -> Counter[Freeze | int]:
        """Counts the tenants whose waves have come, by the freeze or the window's number that stops them."""
        stopped = Counter[Freeze | int]()
        for group, count in self.groups.items():
            closure = _closure(self.record, group.window, group.freezes)
            if closure and group.wave < max(self.record.plan.opened, 1):
                stopped[closure] += count
        return stopped

    @property
    def needs_person(self) -> bool:
        """Tells whether nothing more can happen until a person lifts a freeze."""
        plan, tally = self.record.plan, self.record.tally
        waves = range(max(plan.opened, 1))
        frozen = sum(count for by, count in self.stopped.items() if isinstance(by, Freeze) and not by.ends)
        return 0 < frozen == tally.unended(waves) - tally.held(waves) and not is_stopped(plan, tally)

    def blockers(self) -> Iterator[BlockerView]:
        plan = self.record.plan
        windows = {by: count for by, count in self.stopped.items() if isinstance(by, int)}
        for by, count in self.stopped.items():
            if isinstance(by, Freeze):
                yield plan_blocker(plan, BlockerKind.FREEZE, count, detail=_freeze_text(by), until=by.ends)
        if windows:
            text, until = _window_text(self.record, list(windows))
            yield plan_blocker(plan, BlockerKind.WINDOW, sum(windows.values()), detail=text, until=until)

    @property
    def windows(self) -> list[WindowView]:
        return describe_windows(self._cohorts, self.record.now)

    @cached_property
    def forecast(self) -> ForecastView | None:
        record, plan, tally = self.record, self.record.plan, self.record.tally
        if not self.groups or plan.stop_reason(tally):
            return None
        open_waves = range(plan.opened)
        outlook = Outlook(
            now=record.now,
            waves=plan.waves,
            pending=self._cohorts,
            rate=plan.rate,
            # The pace is taken up to the latest end, because the plan may have slept since.
            pace=pace(_since_waking(record), tally, record.last_end) if _has_ended_a_task(record) else None,
            opened=plan.opened,
            under_way=tally.unended(open_waves) - tally.counts(open_waves)[TaskStatus.PENDING],
            baked_at=watch_ends_at(plan, tally, record.last_end),
            stands_still=plan.status is not PlanStatus.RUNNING or bool(tally.held(plan.all_waves)),
        )
        return forecast(outlook)

    @property
    def seconds_left(self) -> float | None:
        record = self.record
        if not self.groups:
            return seconds_left(_since_waking(record), record.tally, record.now)
        if self.forecast and self.forecast.measured and self.forecast.ends_at:
            return (self.forecast.ends_at - moment(record.now)).total_seconds()
        return None

    @cached_property
    def _cohorts(self) -> Counter[Cohort]:
        plan, cohorts = self.record.plan, Counter[Cohort]()
        for (wave, number, freezes), count in self.groups.items():
            window = plan.windows[number - 1] if number and not plan.override_window else None
            cohorts[Cohort(wave, window, freezes)] += count
        return cohorts


def pending_of(ledger: Ledger, record: PlanRecord, briefs: Iterable[Brief] | None = None) -> Pending:
    """With `briefs`, it covers those Tasks alone. Under a freeze with patterns, it reads the plan's Tasks."""
    plan, freezes = record.plan, tuple(record.closures.freezes)
    has_windows = bool(plan.windows) and not plan.override_window
    if plan.status.ended or plan.directive or not (has_windows or freezes):
        return Pending(record, {})
    if briefs is not None:
        groups = groups_of(briefs, freezes)
    elif any(freeze.tenants for freeze in freezes):
        groups = read_groups(ledger.tasks, record)
    else:
        groups = groups_in(record.tally, plan.all_waves, freezes)
    return Pending(record, groups if has_windows or any(group.freezes for group in groups) else {})


def closure_blocker(task: Task, owner: PlanRecord) -> BlockerView | None:
    """Returns the freeze or the closed window that keeps the Task from starting."""
    if task.status is not TaskStatus.PENDING or task.hook:
        return None
    closure = _closure(
        owner, task.window, [freeze for freeze in owner.closures.freezes if freeze.covers(task.tenant_id)]
    )
    if isinstance(closure, Freeze):
        return task_blocker(owner.plan, BlockerKind.FREEZE, detail=_freeze_text(closure), until=closure.ends)
    if closure:
        text, until = _window_text(owner, [closure])
        return task_blocker(owner.plan, BlockerKind.WINDOW, detail=text, until=until)
    return None


def _closure(record: PlanRecord, window: int | None, freezes: Iterable[Freeze]) -> Freeze | int | None:
    """Returns the freeze in force that ends last, or else the number of the window if that is closed."""
    if freeze := next((freeze for freeze in freezes if freeze.is_in_force(record.now)), None):
        return freeze
    return window if window and _opens_at(record, window) else None


def _opens_at(record: PlanRecord, window: int) -> Millis:
    """A plan whose hash is damaged may list too few windows."""
    opens_at = record.closures.opens_at
    return opens_at[window - 1] if window <= len(opens_at) else NEVER


def _freeze_text(freeze: Freeze) -> str:
    end = f"to end at {clock(moment(freeze.ends))}" if freeze.ends else "to be lifted"
    return f"{freeze.name} ({freeze.reason}) {end}"


def _window_text(record: PlanRecord, numbers: list[int]) -> tuple[str, Millis | None]:
    """Returns the words for these closed windows, and when the first of them opens."""
    opens_at, first = min((_opens_at(record, number), number) for number in numbers)
    if opens_at == NEVER:
        return _RUN_OUT, None
    window, time = record.plan.windows[first - 1], clock(moment(opens_at))
    if len(numbers) == 1:
        return f"the window {window} to open at {time}", opens_at
    return f"{len(numbers)} windows to open, first {window} at {time}", opens_at


def _since_waking(record: PlanRecord) -> Plan:
    """Returns the plan with its pace measured from when it last woke, if that is later."""
    plan, closures = record.plan, record.closures
    if closures.woke_at <= (plan.running_since or 0):
        return plan
    return replace(plan, running_since=closures.woke_at, ended_by_then=closures.ended_at_waking)


def _has_ended_a_task(record: PlanRecord) -> bool:
    return record.last_end > max(record.closures.woke_at, record.plan.running_since or 0)
