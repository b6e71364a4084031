"""A freeze: a stretch of time in which the tenants that it covers do not start."""

import re
from dataclasses import dataclass
from fnmatch import translate
from functools import lru_cache

from executor.domain.events import Millis


@dataclass(frozen=True)
class Freeze:
    # A name is free again once its freeze has ended. An id never is, so no override outlives its freeze.
    id: str
    name: str
    reason: str
    created_by: str
    created_at: Millis
    starts: Millis
    # With None, it lasts until a person lifts it.
    ends: Millis | None = None
    # Patterns such as `eu-*`. With none, it covers every tenant.
    tenants: tuple[str, ...] = ()
    # With None, it covers the plans of every `scope`.
    scope: str | None = None

    def covers(self, tenant: str) -> bool:
        return not self.tenants or bool(_compiled(self.tenants).match(tenant))

    @property
    def holds_from(self) -> Millis:
        """A freeze that began at once stays in force even if a failover sets Redis's clock back."""
        return self.starts if self.starts > self.created_at else 0

    def is_in_force(self, time: Millis) -> bool:
        return self.holds_from <= time and (self.ends is None or time < self.ends)


def atoms_of(pattern: str) -> list[str]:
    """Splits a tenant pattern into `*`, `?`, sets such as `[a-c]`, and single characters."""
    return re.findall(r"\[!?+\]?+[^\]]*\]|.", pattern, re.DOTALL)


def is_wildcard(atom: str) -> bool:
    return atom in ("*", "?") or len(atom) > 1


def is_within(pattern: str, wider: str) -> bool:
    """Tells whether `wider` is sure to match every tenant that `pattern` matches."""
    # The positions in `atoms` up to which the part of `wider` that has been read can account for it.
    atoms, reached = atoms_of(pattern), {0}
    for outer in atoms_of(wider):
        if outer == "*":
            reached = set(range(min(reached, default=len(atoms) + 1), len(atoms) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(atoms) and _is_atom_within(atoms[at], outer)}
    return len(atoms) in reached


def _is_atom_within(atom: str, outer: str) -> bool:
    if is_wildcard(atom):
        return atom == outer or (outer == "?" and atom != "*")
    return bool(_compiled((outer,)).match(atom))


@lru_cache(maxsize=1024)
def _compiled(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, patterns)))
