"""Keeps a Task from going over a change that a later plan has made to its tenant.

The rules are in domain/superseding.py. This module reads and renders what they are applied to.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from executor.domain.spec import PlanDefinition, StepSpec
from executor.domain.superseding import (
    Subject,
    TenantChange,
    bars_forced_retry,
    bars_retry,
    bars_start,
    bars_undo,
    keys_among,
    matters_to_hook,
)
from executor.domain.task import Task, plan_id_of
from executor.domain.values import as_text
from executor.ledger.tasks import Tasks
from executor.steps.types import StepTypes
from executor.templates.render import RenderError, Variables, render_condition, unavailable


@dataclass(frozen=True)
class LaterPlans:
    """Each `barring_` method returns the id of the other plan's Task that is in the way, or None."""

    tasks: Tasks
    definition: PlanDefinition
    types: StepTypes
    variables: Variables
    # False if no other Task has changed the tenant since the plan was submitted. Nothing need be read or
    # rendered then.
    contested: bool

    def barring_start(self, task: Task) -> str | None:
        if not self.contested or task.begun:
            return None
        rule = bars_start
        if task.retry:
            rule = bars_forced_retry if task.retry.force else bars_retry
        # Outputs that are yet to come are marked unavailable, so that a `default` filter cannot replace them.
        to_come = {as_text(spec["id"]): unavailable("") for spec in self.definition.all_steps if "id" in spec}
        ahead = replace(self, variables={**self.variables, "steps": to_come | self.variables["steps"]})
        return self._first(task, rule, ahead._subjects(list(ahead._steps_ahead(task))))

    def barring_undo(self, task: Task) -> str | None:
        if not self.contested or task.forced or not task.tried:
            return None
        # The subjects are rendered again, because an undo whose restore was lost has already forgotten them.
        stages = [(self.definition.stages[at], tried) for at, tried in task.tried.items()]
        specs = [spec for stage, tried in stages for spec in (*stage.steps[:tried], *stage.rollback)]
        return self._first(task, bars_undo, self._subjects(specs))

    def barring_write(self, task: Task, subjects: Collection[Subject]) -> str | None:
        """Checks a key that was unknown at the Task's start, because it comes from a step's output."""
        if not (self.contested and keys_among(subjects)):
            return None
        rule = bars_forced_retry if task.retry and task.retry.force else bars_start
        return self._first(task, rule, subjects)

    def _first(
        self, task: Task, bars: Callable[[TenantChange, TenantChange], bool], more: Collection[Subject]
    ) -> str | None:
        """Returns the latest Task that `bars` this one. `more` is added to this Task's stored subjects."""
        if (contest := self.tasks.contests([task.id]).get(task.id)) is None:
            return None
        own = contest.own
        if own.subjects is not None:
            own = replace(own, subjects=own.subjects.union(more))
        others = (
            other for other in contest.others if not task.hook or matters_to_hook(task.hook, other, own)
        )
        return next((other.task_id for other in others if bars(other, own)), None)

    def _steps_ahead(self, task: Task) -> Iterator[StepSpec]:
        for stage in self.definition.stages[task.stage :]:
            with suppress(RenderError):
                if stage.when is None or render_condition(stage.when, self.variables):
                    yield from stage.steps

    def _subjects(self, specs: list[StepSpec]) -> list[Subject]:
        return [subject for spec in specs for subject in self.types.subjects(spec, self.variables) or ()]


def changed_by(task_id: str) -> str:
    return f"plan {plan_id_of(task_id)} has changed the tenant since; roll that back first, or use --force"
