"""What callers see of tenants' versions."""

from collections import Counter
from datetime import datetime
from typing import Self

from executor.domain.view import View, moment
from executor.versions.order import VersionOrder
from executor.versions.record import Record, VersionState
from executor.versions.store import Group


class VersionView(View):
    """The version of one plan name that one tenant has."""

    tenant: str
    name: str
    # The version that it last had whole. It is null if the first plan of this name has not completed it.
    version: str | None
    # The plan that gave it that version, or else the unfinished one. It is null if a person recorded it.
    plan_id: str | None
    changed_at: datetime
    state: VersionState
    # The change that makes the tenant `changing` or `partial`.
    unfinished_version: str | None
    unfinished_plan_id: str | None

    @classmethod
    def of(cls, tenant: str, name: str, record: Record) -> Self:
        unfinished = record.unfinished
        return cls(
            tenant=tenant,
            name=name,
            version=record.version,
            plan_id=record.shown[0].plan_id,
            changed_at=moment(record.shown[-1].at),
            state=record.state,
            unfinished_version=unfinished.version if unfinished else None,
            unfinished_plan_id=unfinished.plan_id if unfinished else None,
        )


class VersionCountView(View):
    """How many tenants have one version, in each state."""

    version: str | None
    current: int
    changing: int
    partial: int


class SpreadView(View):
    """How far the versions of one plan name have spread."""

    name: str
    # The tenants that have a record of this name.
    total: int
    # The newest version that some tenant has, and how many of those tenants are not current at it.
    latest: str | None
    behind: int
    # The newest first.
    versions: list[VersionCountView]

    @classmethod
    def of(cls, name: str, counts: Counter[Group], order: VersionOrder) -> Self:
        found = {group.version for group in counts}
        versions: list[str | None] = [*order.newest_first(filter(None, found)), *(found & {None})]
        latest = next(iter(versions), None)
        return cls(
            name=name,
            total=counts.total(),
            latest=latest,
            behind=counts.total() - counts[Group(latest, VersionState.CURRENT)],
            versions=[
                VersionCountView(
                    version=version, **{state.value: counts[Group(version, state)] for state in VersionState}
                )
                for version in versions
            ],
        )


class RecordedView(View):
    """The result of recording a version."""

    name: str
    version: str
    # How many of the tenants are now current at the version.
    recorded: int
    # The others. They keep what plans have made of them.
    kept: list[str]


class ForgottenView(View):
    # How many records were deleted. A tenant has one for each plan name.
    records: int
