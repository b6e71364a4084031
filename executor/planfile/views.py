"""What callers see of a checked plan and of its diff."""

from pydantic import Field

from executor.domain.spec import Tenant
from executor.domain.view import View
from executor.windows.views import ForecastView, WindowView


class ValidationView(View):
    name: str
    version: str
    stages: list[str]
    tenants: list[Tenant]
    # How many tenants each wave takes.
    waves: dict[str, int]
    # If the plan has a `window`: its tenants' windows, and how it would go if it were submitted now.
    windows: list[WindowView] = Field(default_factory=list)
    forecast: ForecastView | None = None
    warnings: list[str]


class ChangeView(View):
    """One value that a step would write, or one request or message that it would send."""

    stage: str
    type: str
    target: str
    # Null where there is no value, or would be none.
    current: str | None
    new: str | None
    changes: bool


class TenantDiffView(View):
    tenant: str
    wave: str | None
    window: str | None = None
    changes: list[ChangeView]


class ChangeGroupView(ChangeView):
    """Changes that are alike but for the tenant's id, which reads `{tenant}` here."""

    tenants: list[str]


class DiffView(View):
    name: str
    version: str
    # What `before`, `after` and `finally` would do. A change's `stage` is the name of its hook.
    hooks: list[ChangeView] = Field(default_factory=list)
    groups: list[ChangeGroupView]
    tenants: list[TenantDiffView]
    warnings: list[str]
