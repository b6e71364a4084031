"""What callers see of a verification."""

from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from pydantic import ConfigDict, Field

from executor.domain.view import View


class VerifyResult(StrEnum):
    IN_SYNC = "in_sync"
    DIFFERS = "differs"
    SUPERSEDED = "superseded"
    UNKNOWN = "unknown"


class Finding(NamedTuple):
    result: VerifyResult
    detail: str


class VerifiedTenantView(View):
    """What was found for one tenant. It also has the tenant's own fields, so it can serve in a tenant list.

    A field that is called `tenant`, `result` or `detail` has `source_` before its name.
    """

    model_config = ConfigDict(extra="allow")

    tenant: str
    result: VerifyResult
    detail: str


class VerificationView(View):
    """How far a verification has come."""

    id: str
    plan_id: str
    # How many tenants it covers, and how many of those have no result yet.
    total: int
    pending: int
    counts: dict[VerifyResult, int]
    # How many tenants of the plan or wave it leaves out, because their Tasks had not completed.
    not_completed: int
    # True once every tenant has a result, or the verification has been stopped.
    ended: bool
    waiting_for: str | None
    expires_at: datetime
    # When `verify` covers a name: the plans beside the newest through which it verifies tenants.
    other_plan_ids: list[str] = Field(default_factory=list)
