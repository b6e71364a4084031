"""What callers see of a checked plan and of its diff."""

from typing import Literal

from pydantic import Field

from executor.domain.spec import Tenant
from executor.domain.view import View
from executor.windows.views import ForecastView, WindowView


class SelectionView(View):
    """How `only`, `exclude`, `where` and `behind` narrowed a plan's tenants."""

    selected: int
    listed: int
    # With `behind`: how many tenants were left out for having the version, and how many have a later one.
    current: int
    ahead: int
    text: str


class NothingBehindView(View):
    """The answer to a submission that made no plan, because `behind` left no tenant."""

    nothing_behind: Literal[True] = True
    name: str
    version: str
    selection: SelectionView


class ValidationView(View):
    name: str
    version: str
    stages: list[str]
    tenants: list[Tenant]
    selection: SelectionView | None = None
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
    selection: SelectionView | None = None
    warnings: list[str]
