"""The client's methods that read what steps have printed and returned."""

from collections.abc import Iterator

from executor.access import lists
from executor.client.base import Base
from executor.client.on_demand import workers_on_demand
from executor.domain.polling import PolledStream, Sleep
from executor.domain.task import plan_id_of
from executor.engine.selection import Tenants
from executor.ledger.retry_window import RetryWindow
from executor.status.logs import LogPart, read_log
from executor.status.views import LogEntryView, OutputView

_POLL_SECONDS = 0.2


class Output(Base):
    def logs(
        self, plan: str, *, tenant: str | None = None, stage: str | None = None, follow: bool = False
    ) -> Iterator[LogEntryView]:
        """Yields what the steps of one tenant's Task have printed, the oldest first, with secrets masked.

        `stage` is a stage's name, `preflight`, or a part of a rollback such as `undo STAGE`. Without a
        `tenant`, it may be `before`, `after` or `finally`. With `follow`, it also yields new text, until the
        Task ends.
        """
        task_id = lists.task_id_in(self._actor.finder, plan, tenant, stage)
        part = read_log(self._engine, task_id, stage)
        return self._actor.follow(self._follow_log(task_id, stage, part)) if follow else iter(part.entries)

    def outputs(
        self, plan: str, *, step: str | None = None, tenants: Tenants = None, wave: str | None = None
    ) -> list[OutputView]:
        """Returns the outputs of the steps that have an `id`, with secrets masked.

        Sensitive outputs are left out. The keywords narrow the list.
        """
        finder = self._actor.finder
        return [output for _, output in lists.outputs(finder, finder.select(plan, tenants, wave), step)]

    def _follow_log(self, task_id: str, stage: str | None, part: LogPart) -> PolledStream[LogEntryView]:
        system = self._system.get()
        retry_window = RetryWindow(system.retry_seconds)
        yield from part.entries
        with workers_on_demand(system) as provide:
            while not part.ended:
                yield from retry_window.back_off()
                with retry_window.round():
                    provide(system.plans.get(plan_id_of(task_id)))
                    yield Sleep(_POLL_SECONDS)
                    part = read_log(self._engine, task_id, stage, part.end)
                    yield from part.entries
