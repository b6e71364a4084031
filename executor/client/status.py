"""The client's methods that look at plans, Tasks and tenants."""

from itertools import islice

from executor.access import lists
from executor.client.base import Base
from executor.domain.values import check_count
from executor.engine.selection import Tenants, select
from executor.engine.wait import Waiting, Watcher
from executor.status.views import PlanView, TaskView, TenantView


class Status(Base):
    def status(self, plan: str, *, tenants: Tenants = None, wave: str | None = None) -> PlanView:
        return self._describe(self._actor.finder.select(plan, tenants, wave))

    def wait(
        self,
        plan: str,
        timeout: float | None = None,
        *,
        tenants: Tenants = None,
        wave: str | None = None,
        watch: Watcher | None = None,
    ) -> PlanView:
        """Wait until the plan ends or needs a person. `watch` sees it meanwhile. Raises WaitTimeout."""
        return self._wait(select(self._engine, plan, tenants, wave), Waiting(timeout, watch))

    def plans(self, *, limit: int = 100) -> list[PlanView]:
        """The newest first."""
        return [plan for _, plan in islice(lists.plans(self._actor.finder), check_count("limit", limit))]

    def tasks(
        self, plan: str, *, status: str | None = None, tenants: Tenants = None, wave: str | None = None
    ) -> list[TaskView]:
        """By wave, and in the order of the plan's tenants."""
        finder = self._actor.finder
        return [task for _, task in lists.tasks(finder, finder.select(plan, tenants, wave), status)]

    def tenant(self, id: str) -> TenantView:
        """Who holds a tenant, and its Task in each plan that is kept."""
        tasks = [task for _, task in lists.tasks_of_tenant(self._actor.finder, id)]
        return lists.tenant(self._actor.finder, id, tasks)
