"""What the parts of the client share: its actor, and how it finds a plan and waits for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from executor.client.actor import Actor
from executor.client.on_demand import workers_on_demand
from executor.domain.errors import BadInput
from executor.domain.polling import Polls
from executor.engine.selection import Selection
from executor.engine.wait import Waiting, WaitTimeout, wait
from executor.schedules.engine import ScheduleEngine
from executor.status.views import PlanView


class Base:
    def _act_as(self, actor: Actor) -> None:
        self._actor, self._settings, self._system = actor, actor.settings, actor.lazy

    @property
    def _engine(self) -> ScheduleEngine:
        return self._actor.engine

    def _whole_plan(self, plan: str) -> Selection:
        """Selects a plan to act on as a whole. Raises BadInput for a Task's id."""
        if not (selection := self._actor.finder.select_to_control(plan)).whole:
            raise BadInput(
                f"{plan} is one Task, but this needs a whole plan. Its plan is {selection.plan_id}."
            )
        return selection

    def _describe(self, selection: Selection) -> PlanView:
        return self._actor.finder.describe(selection)

    def _wait(self, selection: Selection, waiting: Waiting, *, start_worker: bool = False) -> PlanView:
        return self._actor.finish(self._wait_polls(selection, waiting, start_worker=start_worker))

    def _wait_polls(
        self, selection: Selection, waiting: Waiting, *, start_worker: bool = False
    ) -> Polls[PlanView]:
        system = self._system.get()
        with (
            self._with_latest_status_on_timeout(selection),
            workers_on_demand(system, always=start_worker) as provide,
        ):
            patient = replace(waiting, retry_seconds=system.retry_seconds)
            return (yield from wait(system.engine, selection, patient, provide))

    @contextmanager
    def _with_latest_status_on_timeout(self, selection: Selection) -> Iterator[None]:
        """Reads the plan again for a WaitTimeout, because an on-demand worker ends its stages as it stops."""
        try:
            yield
        except WaitTimeout:
            raise WaitTimeout(self._describe(selection)) from None
