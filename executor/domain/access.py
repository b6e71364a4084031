"""Who may do what over HTTP."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from executor.domain import limits
from executor.domain.model import DeferredModel
from executor.domain.values import Choice, Name

Names = Annotated[
    tuple[Name, ...],
    Field(max_length=limits.ACCESS_NAMES),
    BeforeValidator(lambda names: [names] if isinstance(names, str) else names),
]


class Role(Choice):
    VIEWER = "viewer"
    OPERATOR = "operator"
    ADMIN = "admin"

    def covers(self, other: "Role") -> bool:
        """Tells whether this role may do everything that the other may."""
        return list(Role).index(self) >= list(Role).index(other)


class Access(DeferredModel):
    """A caller's role and limits. A limit of None allows everything, and an empty list allows nothing."""

    name: Name
    role: Role
    # Glob patterns for tenant ids, such as `eu-*`.
    tenants: Names | None = None
    # Values of a plan's `queue`, or whole names of queues.
    queues: Names | None = None
    # The account whose schedules the caller may use.
    account: Name | None = None

    @property
    def limited(self) -> bool:
        return (self.tenants, self.queues, self.account) != (None, None, None)

    @model_validator(mode="after")
    def _no_limit_on_an_admin(self) -> Self:
        if self.role is Role.ADMIN and self.limited:
            raise ValueError("an admin can make any token, so it cannot be limited; make it an operator")
        return self
