"""Reads, records and forgets tenants' versions."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from executor.ledger.connection import Connection, chunks
from executor.versions.order import Behind, VersionOrder
from executor.versions.record import RECORD, Record, VersionState

_SEPARATOR = "\x1f"
_PAGE = 1000


class Group(NamedTuple):
    """The tenants that have one version of a name, or none yet, and are in one state."""

    version: str | None
    state: VersionState

    @classmethod
    def read(cls, stored: str) -> "Group":
        version, _, state = stored.partition(_SEPARATOR)
        return cls(version or None, VersionState(state))


@dataclass(frozen=True)
class RecordFilter:
    version: str | None = None
    state: VersionState | None = None
    # Leaves out the tenants that are current at this version.
    behind: str | None = None

    def admits(self, record: Record) -> bool:
        is_caught_up = self.behind is not None and record.is_at(self.behind)
        return (
            self.version in (None, record.version) and self.state in (None, record.state) and not is_caught_up
        )


class Versions:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._key = connection, connection.key

    def names(self) -> list[str]:
        with self._connection.redis() as client:
            return sorted(client.smembers(self._key("versions", "names")))

    def counts(self, name: str) -> Counter[Group]:
        with self._connection.redis() as client:
            stored = client.hgetall(self._key("versions", "counts", name))
        return Counter({Group.read(field): int(number) for field, number in stored.items()})

    def order(self, name: str) -> VersionOrder:
        with self._connection.redis() as client:
            return VersionOrder(
                dict(client.zrange(self._key("versions", "order", name), 0, -1, withscores=True))
            )

    def read(self, name: str, tenants: Iterable[str]) -> Iterator[tuple[str, Record]]:
        """Yields the record of each of the tenants that has one."""
        return ((tenant, RECORD.decode(text)) for tenant, text in self._texts("records", name, tenants))

    def of_tenant(self, tenant: str, names: Sequence[str] | None = None) -> dict[str, Record]:
        """Returns the tenant's records by name: those of `names`, or all."""
        found: dict[str, Record] = {}
        for chunk in chunks(self.names() if names is None else names, _PAGE):
            texts = self._connection.pipeline(
                [("HGET", self._key("versions", "records", name), tenant) for name in chunk]
            )
            found |= {name: RECORD.decode(text) for name, text in zip(chunk, texts, strict=True) if text}
        return found

    def walk(
        self, name: str, wanted: RecordFilter, after: str = "", only: Callable[[str], bool] = bool
    ) -> Iterator[tuple[str, Record]]:
        """Yields a name's records in the order of their tenants' ids. `only` chooses among those ids."""
        narrowing = {"version": wanted.version, "state": wanted.state, "except": wanted.behind}
        while True:
            limit, *groups = self._connection.run(
                "versions/read_groups", name=name, after=after, most=_PAGE, **narrowing
            )
            # A full group may have more tenants that sort before those of the others.
            end = min((group[-1] for group in groups if len(group) == limit), default=None)
            tenants = sorted(tenant for group in groups for tenant in group if end is None or tenant <= end)
            yield from (found for found in self.read(name, filter(only, tenants)) if wanted.admits(found[1]))
            if end is None:
                return
            after = end

    def behind(self, name: str, version: str, tenants: Sequence[str]) -> Behind:
        order, caught_up, ahead = self.order(name), set[str](), list[str]()
        for tenant, record in self.read(name, tenants):
            if record.is_at(version):
                caught_up.add(tenant)
            elif any(order.is_newer(entry.version, version) for entry in record.shown):
                ahead.append(tenant)
        behind, is_ahead = [tenant for tenant in tenants if tenant not in caught_up], set(ahead)
        withdrawn = self._texts("withdrawn", name, (tenant for tenant in behind if tenant not in is_ahead))
        rolled_back = [tenant for tenant, versions in withdrawn if version in versions.split(_SEPARATOR)]
        return Behind(behind, ahead, rolled_back)

    def record(self, name: str, version: str, tenants: Iterable[str], by: str, *, on_top: bool) -> list[str]:
        """Returns the tenants that are still not current at the version, because of what plans have done."""
        given = {"name": name, "version": version, "by": by, "on_top": on_top}
        return [
            tenant
            for chunk in chunks(tenants)
            for tenant in self._connection.run("versions/record", tenants=chunk, **given)
        ]

    def mark_forgotten(self, name: str | None, tenants: Iterable[str] | None) -> None:
        """Keeps older plans from bringing these records back. None stands for every name, or every tenant."""
        for chunk in chunks([""] if tenants is None else tenants):
            self._connection.run("versions/mark_forgotten", name=name or "", tenants=chunk)

    def delete(self, name: str, tenants: Sequence[str]) -> None:
        for chunk in list(chunks(tenants)) or [[]]:
            self._connection.run("versions/forget", name=name, tenants=chunk)

    def _texts(self, kind: str, name: str, tenants: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Yields the value of each of the tenants that has one in a name's hash of this kind."""
        for chunk in chunks(tenants, _PAGE):
            [texts] = self._connection.pipeline([("HMGET", self._key("versions", kind, name), *chunk)])
            yield from ((tenant, text) for tenant, text in zip(chunk, texts, strict=True) if text)
