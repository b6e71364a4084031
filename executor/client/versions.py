"""The client's methods for the versions that tenants have."""

import os
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import Any

from executor.access import versions
from executor.client.base import Base
from executor.domain.errors import Refused
from executor.domain.model import read_arguments
from executor.domain.request import check_reason
from executor.domain.source import FilePath
from executor.domain.text import first_few
from executor.engine.advance import follow_up
from executor.versions.requests import Forgetting, Recording, VersionQuery
from executor.versions.store import Versions
from executor.versions.views import ForgottenView, RecordedView, SpreadView, VersionView

# An audit entry names at most this many tenants.
_AUDITED = 100
# How alike two names must be, from 0 to 1, for one to be taken for a misspelling.
_NEAR = 0.8


class FleetVersions(Base):
    def versions(
        self,
        name: str | None = None,
        *,
        version: str | None = None,
        tenant: str | None = None,
        state: str | None = None,
        behind: bool = False,
    ) -> list[VersionView]:
        """Returns which version of each plan name each tenant has. The arguments narrow the list.

        With `behind`, it has only the tenants that are not current at the latest version of `name`.
        """
        given = read_arguments(VersionQuery, {"version": version, "tenant": tenant, "state": state})
        finder = self._actor.finder
        wanted = versions.only_behind(finder, name, given.filter) if behind else given.filter
        return [view for _, view in versions.versions(finder, name, wanted, given.tenant)]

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
        keeps what plans of this name have made of it, unless `replace` is true. That raises Refused for a
        tenant that has no record of this name.
        """
        from executor.planfile.tenants.ids import read_ids

        is_file = isinstance(tenants, str | os.PathLike)
        ids = read_ids(tenants, encoding, id_field, header)
        given = read_arguments(
            Recording, {"name": name, "version": version, "tenants": ids, "replace": replace}
        )
        details = {"version": given.version, "file": tenants if is_file else None}
        with self._actor.audit(
            "record", given.name, **details, tenants=ids[:_AUDITED], replace=replace, reason=reason
        ) as act:
            check_reason(reason)
            versions.require_may_write(self._actor.permissions, ids)
            store = self._engine.versions
            if replace:
                _require_records(store, given.name, ids)
            if not self._actor.permissions.limited:
                self._actor.warn(_near_miss(given.name, store.names()), act)
            kept = store.record(given.name, given.version, ids, self._actor.by, on_top=replace)
            left_out = set(kept)
            recorded = [id for id in ids if id not in left_out]
            act.details |= {"tenants": recorded[:_AUDITED], "count": len(recorded), "kept": len(kept) or None}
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


def _require_records(store: Versions, name: str, tenants: list[str]) -> None:
    known = {tenant for tenant, _ in store.read(name, tenants)}
    if unknown := [tenant for tenant in tenants if tenant not in known]:
        raise Refused(
            f"There is no record of {name} to replace for {first_few(unknown)}. Nothing was recorded. "
            "Allowed: record without --replace."
        )


def _near_miss(name: str, known: list[str]) -> Iterator[str]:
    if name not in known and (close := get_close_matches(name, known, n=1, cutoff=_NEAR)):
        yield f"Warning: {name!r} is a new name; did you mean {close[0]!r}?"
