"""The variables that a Task's templates can use."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from executor.domain.cells import Column
from executor.domain.spec import Tenant
from executor.templates.render import Variables
from executor.templates.sandbox import TenantFields


@dataclass(frozen=True)
class PlanInfo:
    id: str
    name: str
    version: str
    # In `finally`: the status with which the plan ends.
    status: str | None = None


def variables_for(
    plan: PlanInfo,
    vars: Mapping[str, Any],
    tenant: Tenant,
    outputs: Mapping[str, Any],
    secret: Callable[[str], str] | None,
    firing: Mapping[str, Any] | None = None,
    columns: Mapping[str, Column] | None = None,
) -> Variables:
    return {
        **({"firing": firing} if firing else {}),
        "tenant": TenantFields(tenant, columns),
        "plan": {"id": plan.id, "name": plan.name, "version": plan.version}
        | ({"status": plan.status} if plan.status else {}),
        "vars": vars,
        "steps": outputs,
        "secret": secret,
    }
