"""The client's methods for the versions that tenants have."""

import os
from collections.abc import Iterable
from typing import Any

from executor.access import versions
from executor.client.base import Base
from executor.domain.model import read_arguments
from executor.domain.request import check_reason
from executor.domain.source import FilePath
from executor.engine.advance import follow_up
from executor.versions.requests import Forgetting, Recording, VersionQuery
from executor.versions.views import ForgottenView, RecordedView, SpreadView, VersionView

# An audit entry names at most this many tenants.
_AUDITED = 100


class FleetVersions(Base):
    def versions(
        self,
        name: str | None = None,
        *,
        version: str | None = None,
        tenant: str | None = None,
        state: str | None = None,
    ) -> list[VersionView]:
        """Returns which version of each plan name each tenant has. The arguments narrow the list."""
        given = read_arguments(VersionQuery, {"version": version, "tenant": tenant, "state": state})
        return [view for _, view in versions.versions(self._actor.finder, name, given.filter, given.tenant)]

    def version_counts(self, name: str | None = None) -> list[SpreadView]:
        """Counts the tenants of each plan name, or of one, by their versions."""
        return list(versions.spreads(self._actor.finder, name))

    def record(
        self,
        name: str,
        version: str,
        tenants: Iterable[Any] | FilePath,
        *,
        replace: bool = False,
        reason: str | None = None,
        encoding: str | None = None,
        id_field: str | None = None,
        header: bool | None = None,
    ) -> RecordedView:
        """Records that tenants have a version which they did not get from a plan. No step runs.

        `tenants` is a list, or the path of a tenant file, which the last three arguments describe. A tenant
        keeps what plans of this name have made of it, unless `replace` is true.
        """
        from executor.planfile.tenants.ids import read_ids

        is_file = isinstance(tenants, str | os.PathLike)
        ids = read_ids(tenants, encoding, id_field, header)
        given = read_arguments(
            Recording, {"name": name, "version": version, "tenants": ids, "replace": replace}
        )
        details = {"version": given.version, "count": len(ids), "file": tenants if is_file else None}
        with self._actor.audit(
            "record", given.name, **details, tenants=ids[:_AUDITED], replace=replace, reason=reason
        ):
            check_reason(reason)
            versions.require_may_write(self._actor.permissions, ids)
            kept = self._engine.versions.record(
                given.name, given.version, ids, self._actor.by, on_top=replace
            )
        follow_up(self._engine, None)
        return RecordedView(name=given.name, version=given.version, recorded=len(ids) - len(kept), kept=kept)

    def forget(self, *tenants: str, name: str | None = None, reason: str | None = None) -> ForgottenView:
        """Deletes the versions of tenants that have left. With `name`, it deletes only those of that name.

        `name` without `tenants` deletes that name's versions for every tenant. Plans and Tasks stay.
        """
        from executor.planfile.tenants.ids import read_ids

        ids = read_ids(tenants) if tenants else None
        name = read_arguments(Forgetting, {"name": name}).name
        with self._actor.audit(
            "forget", name, tenants=ids and ids[:_AUDITED], count=ids and len(ids), reason=reason
        ):
            check_reason(reason)
            return ForgottenView(records=versions.forget(self._actor.finder, ids, name))
