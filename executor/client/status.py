"""The client's methods that read plans, Tasks and tenants."""

from itertools import islice

from executor.access import lists
from executor.access import tenants as tenant_views
from executor.client.base import Base
from executor.domain.values import check_count
from executor.engine.selection import Tenants, select
from executor.engine.wait import Waiting, Watcher
from executor.status.views import PlanView, TaskView, TenantView


class Status(Base):
    def status(self, plan: str, *, tenants: Tenants = None, wave: str | None = None) -> PlanView:
        """Returns the plan as it is now. With `tenants` or `wave`, its `chosen` counts those Tasks."""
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
        """Waits until the plan ends or needs a person, and returns it.

        With `tenants` or `wave`, it waits only for those Tasks. `watch` is called with the plan at each poll.
        After `timeout` seconds it raises WaitTimeout, and the plan goes on.
        """
        return self._wait(select(self._engine, plan, tenants, wave), Waiting(timeout, watch))

    def plans(self, *, limit: int = 100) -> list[PlanView]:
        """Returns the latest plans, the newest first."""
        return [plan for _, plan in islice(lists.plans(self._actor.finder), check_count("limit", limit))]

    def tasks(
        self,
        plan: str,
        *,
        status: str | None = None,
        tenants: Tenants = None,
        wave: str | None = None,
        match: str | None = None,
    ) -> list[TaskView]:
        """Returns the plan's Tasks by wave, in the order of its tenants. The keywords narrow the list.

        `match` is a part of the tenant's id, in any case.
        """
        finder = self._actor.finder
        return [
            task for _, task in lists.tasks(finder, finder.select(plan, tenants, wave), status, match=match)
        ]

    def tenant(self, id: str) -> TenantView:
        """Returns the tenant's versions, the plan that holds it, and what each kept plan did to it."""
        finder = self._actor.finder
        return tenant_views.describe(finder, id, [entry for _, entry in tenant_views.history(finder, id)])
