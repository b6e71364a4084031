"""Decides what is within a caller's limits. The `require_` methods raise Denied for what is not."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from fnmatch import translate
from functools import cached_property
from typing import TYPE_CHECKING, Any

from executor.domain.errors import Denied
from executor.domain.schedule.spec import ScheduleSpec
from executor.domain.source import Source
from executor.domain.spec import Tenant
from executor.domain.values import as_text, snake_keys

if TYPE_CHECKING:
    from executor.planfile.checks.plan import CheckedPlan

_TENANT_FIELD = re.compile(r"\s*\{\{\s*tenant\.(\w+)\s*\}\}\s*")


@dataclass(frozen=True)
class Permissions:
    """A caller's limits. A field that is None sets no limit."""

    # Patterns such as `eu-*`.
    tenants: tuple[str, ...] | None = None
    # Values of a plan's `queue`. The empty string stands for the usual queue.
    queue_names: frozenset[str] | None = None
    account: str | None = None

    @property
    def on_tasks(self) -> bool:
        """Whether there is a limit on tenants or queues, which can divide a plan's Tasks."""
        return self.tenants is not None or self.queue_names is not None

    @property
    def limited(self) -> bool:
        return self.on_tasks or self.account is not None

    def has_tenant(self, tenant: str) -> bool:
        return self.tenants is None or bool(self._patterns.match(tenant))

    def has_queue(self, queue_name: str) -> bool:
        return self.queue_names is None or queue_name in self.queue_names

    def has_task(self, tenant: str, queue_name: str) -> bool:
        return self.has_queue(queue_name) and self.has_tenant(tenant)

    def require_tenants(self, tenants: Collection[str]) -> None:
        if outside := [tenant for tenant in tenants if not self.has_tenant(tenant)]:
            more = f" and {len(outside) - 1:,} more are" if outside[1:] else " is"
            allowed = ", ".join(self.tenants or ()) or "none"
            raise Denied(f"Tenant {outside[0]!r}{more} outside your limits. Allowed: {allowed}.")

    def require_no_fetch(self, plan: object) -> None:
        """Denies a tenant URL or query to a caller that is limited to some queues.

        The server would fetch it with its own secrets and allowed hosts, not with those of the queues'
        workers.
        """
        from executor.planfile.checks.tenants import fetches_tenants

        if self.queue_names is not None and fetches_tenants(plan):
            raise Denied("Under a limit on queues, a plan lists its tenants. They cannot be fetched.")

    def require_plan(self, checked: "CheckedPlan") -> None:
        self.require_tenants([tenant["id"] for tenant in checked.tenants])
        if checked.tenants:
            self._require_queues(set(checked.queues.values()) or {""})

    def require_schedule(self, spec: ScheduleSpec, *, has_plan: bool) -> None:
        if spec.account != self.account:
            allowed = "none" if self.account is None else repr(self.account)
            raise Denied(f"Schedule {spec.name} has an `account` outside your limits. Allowed: {allowed}.")
        if self.on_tasks and not has_plan:
            raise Denied(f"Schedule {spec.name} has no plan, so a limit on tenants or queues rules it out.")

    def require_scheduled_plan(self, plan: Mapping[str, Any]) -> None:
        """Denies a schedule's plan, unless it is known now that every firing stays within the limits."""
        from executor.planfile.checks.selection import pop_criteria
        from executor.planfile.checks.tenants import check_tenants, fetches_tenants

        if not self.on_tasks:
            return
        given = snake_keys(plan)
        if fetches_tenants(given):
            raise Denied("Fetched tenants are not known until a firing, so your limits rule them out.")
        source = Source(None, ids_chosen=True)
        tenants = pop_criteria(given, source).apply(check_tenants(given["tenants"], source)).values()
        self.require_tenants([tenant["id"] for tenant in tenants])
        if self.queue_names is not None:
            self._require_queues({_queue_at_every_firing(given.get("queue"), tenant) for tenant in tenants})

    def _require_queues(self, queue_names: Collection[str]) -> None:
        if outside := sorted(name for name in queue_names if not self.has_queue(name)):
            allowed = (
                ", ".join(sorted(name or "the usual queue" for name in self.queue_names or ())) or "none"
            )
            used = f"queue {outside[0]!r}" if outside[0] else "usual queue"
            raise Denied(f"The {used} is outside your limits. Allowed as the plan's `queue`: {allowed}.")

    @cached_property
    def _patterns(self) -> re.Pattern[str]:
        # An empty list of patterns must match nothing.
        return re.compile("|".join(map(translate, self.tenants or ())) or "(?!)")


def _queue_at_every_firing(queue: object, tenant: Tenant) -> str:
    """Returns the tenant's queue name. Denies a template whose value could change between firings."""
    from executor.templates.render import is_template

    if isinstance(queue, str) and is_template(queue):
        if not (field := _TENANT_FIELD.fullmatch(queue)) or field[1] not in tenant:
            raise Denied("Under your limits, a schedule's `queue` is a name, or just {{ tenant.FIELD }}.")
        queue = tenant[field[1]]
    return "" if queue is None else as_text(queue).strip()
