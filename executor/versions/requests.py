"""What callers may ask of the versions."""

from typing import Annotated

from pydantic import Field

from executor.domain import limits
from executor.domain.model import DeferredModel
from executor.domain.values import Name, Text
from executor.versions.record import VersionState
from executor.versions.store import RecordFilter

_Tenants = Annotated[list[Name], Field(min_length=1, max_length=limits.TENANTS)]


class VersionQuery(DeferredModel):
    version: Name | None = None
    tenant: Name | None = None
    state: VersionState | None = None

    @property
    def filter(self) -> RecordFilter:
        return RecordFilter(self.version, self.state)


class Recording(DeferredModel):
    name: Name
    version: Name
    tenants: _Tenants
    # Also for the tenants that plans of this name have changed.
    replace: bool = False
    reason: Text | None = None


class Forgetting(DeferredModel):
    tenants: _Tenants | None = None
    name: Name | None = None
    reason: Text | None = None
