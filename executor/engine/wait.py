"""Waits for a plan, or for some of its Tasks."""

import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from executor.domain.errors import ExecutorError, Rejected, Unreachable
from executor.domain.hook import RESUME, Hook
from executor.domain.plan import Counts, count_ended
from executor.domain.plan.hooks import are_at_work
from executor.domain.polling import Callback, Polls, Sleep
from executor.domain.states import TaskStatus
from executor.engine.advance import follow_up
from executor.engine.engine import Engine
from executor.engine.selection import Selection
from executor.ledger.blockers import BlockerKind
from executor.ledger.plan_record import PlanRecord
from executor.ledger.retry_window import RESTART_SECONDS
from executor.ledger.scan import next_chunk, unfinished_scan
from executor.status.plans import describe_plan, shown_counts, shown_status
from executor.status.stuck import is_quiet, is_stuck
from executor.status.views import PlanView
from executor.status.wording import plan_blocker

_POLL_SECONDS = 0.1

Watcher = Callable[[PlanView], object]
# Starts a worker if the plan needs one and this process may. Returns True while that worker is starting.
ProvideWorker = Callable[[PlanRecord], bool]


class WaitTimeout(ExecutorError, TimeoutError):
    """The wait timed out, and the plan goes on. `plan` is its last status."""

    def __init__(self, plan: PlanView) -> None:
        super().__init__(f"Plan {plan.id} did not end in time. It is {plan.status}.")
        self.plan = plan

    def __reduce__(self) -> tuple[object, ...]:
        """A process pool pickles exceptions, and would otherwise pass the message in place of the plan."""
        return type(self), (self.plan,)


@dataclass(frozen=True)
class Waiting:
    timeout: float | None = None
    watch: Watcher | None = None
    # If a person is needed, wait for the running stages to end too.
    until_quiet: bool = False
    # Whether this process passes a stop request on to the Tasks. A cancel may then need no worker.
    helps: bool = False
    # For how many seconds Redis may be out of reach.
    retry_seconds: float = RESTART_SECONDS


def wait(
    engine: Engine, selection: Selection, waiting: Waiting, provide_worker: ProvideWorker
) -> Polls[PlanView]:
    """Waits until the selected Tasks end or need a person."""
    last_seen = time.monotonic()
    deadline = last_seen + (math.inf if waiting.timeout is None else waiting.timeout)
    while True:
        try:
            record = engine.plans.get(selection.plan_id)
            plan = describe_selection(engine, record, selection)
            helping = waiting.helps and _needs_no_worker(engine, record)
        except Rejected:
            raise
        except Unreachable:
            if time.monotonic() > min(last_seen + waiting.retry_seconds, deadline + RESTART_SECONDS):
                raise
            yield Sleep(_POLL_SECONDS)
            continue
        last_seen = time.monotonic()
        if plan.chosen is not None and _have_ended(record, plan.chosen) and not record.confirming:
            # The plan may end with these Tasks. It is advanced here, because its worker may be about to stop.
            follow_up(engine, plan.id)
            record = engine.plans.get(plan.id)
            plan = describe_selection(engine, record, selection)
            if not (record.confirming or _is_closing(record)):
                return plan
        settled = not waiting.until_quiet or not selection.whole or is_quiet(record)
        over = not record.batch and (plan.status.ended or (plan.needs_person and settled))
        late = last_seen >= deadline
        needs_worker = not helping or record.in_flight or record.startable or record.hooks_at_work
        if not (over or late) and needs_worker and provide_worker(record):
            starting = plan_blocker(record.plan, BlockerKind.WORKER_STARTING)
            plan = plan.model_copy(update={"blockers": [starting], "waiting_for": starting.text})
        if waiting.watch:
            yield Callback(partial(waiting.watch, plan))
        if over:
            return plan
        if late:
            raise WaitTimeout(plan)
        if helping:
            follow_up(engine, plan.id, _POLL_SECONDS * 2)
        yield Sleep(0 if helping else _POLL_SECONDS)


def _needs_no_worker(engine: Engine, record: PlanRecord) -> bool:
    """Tells whether a stop request has Tasks still to reach, or has only to end the plan."""
    plan = record.plan
    return next_chunk(engine, record) is not None or bool(
        plan.directive
        and not (record.tally.unended(plan.all_waves) or record.confirming or are_at_work(record.tally))
    )


def _is_closing(record: PlanRecord) -> bool:
    """Tells whether `after` or `finally` is under way."""
    running = (stored for stored in record.hooks_at_work if stored.why != RESUME)
    return any(stored.task.hook is not Hook.BEFORE for stored in running)


def _have_ended(record: PlanRecord, chosen: Counts) -> bool:
    """Tells whether the chosen Tasks have all ended, with no rollback still on its way to them."""
    awaited = record.plan.rolled_back and unfinished_scan(record) is not None
    return not record.batch and all(
        status is TaskStatus.ROLLED_BACK if awaited else status.ended for status in chosen
    )


def describe_selection(engine: Engine, record: PlanRecord, selection: Selection) -> PlanView:
    """Describes the plan. `chosen` and `needs_person` are about the selected Tasks alone."""
    plan = describe_plan(engine, record)
    if selection.whole:
        return plan
    if selection.wave is not None:
        waves, tally = [selection.wave], record.tally
        chosen, held = shown_counts(record, waves), tally.held(waves)
        skipped, not_undone = tally.skipped(waves), tally.not_undone(waves)
    else:
        tasks = [stored.task for stored in engine.tasks.read(selection.task_ids)]
        chosen = dict(Counter(shown_status(record.plan, task.status, task.wave, task.held) for task in tasks))
        held = sum(task.held for task in tasks)
        skipped = sum(task.skipped for task in tasks)
        not_undone = sum(bool(task.not_undone) for task in tasks)
    unended = len(selection.positions) - count_ended(chosen)
    # A rollback goes on in a plan that is paused.
    with_the_plan = is_stuck(engine, record) if TaskStatus.ROLLING_BACK in chosen else plan.needs_person
    needs_person = unended > 0 and (held == unended or (with_the_plan and is_quiet(record)))
    own = {"chosen": chosen, "chosen_skipped": skipped, "chosen_not_undone": not_undone}
    return plan.model_copy(update={**own, "needs_person": needs_person})
