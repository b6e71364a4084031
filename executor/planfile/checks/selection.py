"""Narrows a plan's tenants by `only`, `exclude`, `where` and `behind`.

The plan's selectors and the caller's must all hold, so a caller can narrow a plan but never widen it.
"""

import heapq
import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from os.path import commonprefix
from typing import Any

from pydantic import ValidationError

from executor.domain import limits
from executor.domain.errors import BadInput, Denied, Problem, shortened
from executor.domain.model import explain, read_arguments
from executor.domain.plan.waves import field_of, forms_in, wanted_forms
from executor.domain.source import KeyPath, Source, format_path
from executor.domain.spec import Selectors, Tenant
from executor.domain.storable import plain_copy
from executor.domain.values import as_list, as_text, folded, nearest, snake_case
from executor.domain.view import counted
from executor.planfile.views import SelectionView
from executor.versions.order import Behind

# A field's name, and the value or the list of values that it must match.
Condition = tuple[str, Any]
# Takes a plan's name, its version and some tenants' ids.
ReadBehind = Callable[[str, str, Sequence[str]], Behind]

_MISSES_HINTED = 3
_CANDIDATES = 200


@dataclass(frozen=True)
class Criteria:
    """The selectors of a plan, or those of its caller. A caller may give several conditions on one field."""

    only: list[str] | None = None
    exclude: list[str] = field(default_factory=list)
    where: list[Condition] = field(default_factory=list)
    behind: bool = False

    @classmethod
    def of(cls, selectors: Selectors) -> "Criteria":
        return cls(selectors.only, selectors.exclude, list(selectors.where.items()), selectors.behind)

    @classmethod
    def from_arguments(
        cls, only: object = None, exclude: object = None, where: Any = None, behind: object = False
    ) -> "Criteria":
        """Raises BadInput if an argument is wrong. `where` is a map, or pairs of a field and a value."""
        given = {"only": _listed(only), "exclude": _listed(exclude), "behind": behind}
        ids = read_arguments(Selectors, {name: value for name, value in given.items() if value is not None})
        try:
            maps = [dict([pair]) for pair in (where.items() if isinstance(where, Mapping) else where or ())]
        except (TypeError, ValueError):
            raise BadInput("where: must be a map of fields and values") from None
        conditions = [
            pair for one in maps for pair in read_arguments(Selectors, {"where": one}).where.items()
        ]
        if len(conditions) > limits.WHERE_FIELDS:
            raise BadInput(f"where: has more than the limit of {limits.WHERE_FIELDS} entries")
        return cls(ids.only, ids.exclude, conditions, ids.behind)

    @property
    def lists(self) -> dict[str, list[str]]:
        """Those of `only`, `exclude` and `where` that were given, as text."""
        where = [f"{name}={as_text(wanted)}" for name, wanted in self.where]
        lists = {"only": self.only, "exclude": self.exclude, "where": where}
        return {name: given for name, given in lists.items() if given}

    def apply(self, tenants: Mapping[int, Tenant]) -> dict[int, Tenant]:
        """Returns the tenants for which `only`, `exclude` and `where` all hold."""
        only, exclude = set(self.only or ()), set(self.exclude)
        where = [(name, wanted_forms(wanted)) for name, wanted in self.where]
        return {
            position: tenant
            for position, tenant in tenants.items()
            if (not only or tenant["id"] in only)
            and tenant["id"] not in exclude
            and all(forms & forms_in(tenant, name) for name, forms in where)
        }


def _listed(ids: object) -> object:
    return list(ids) if isinstance(ids, Iterable) and not isinstance(ids, str | bytes | Mapping) else ids


@dataclass(frozen=True)
class Narrowing:
    """What a caller brings to the selection of a plan's tenants."""

    criteria: Criteria = field(default_factory=Criteria)
    # Without this, `behind` leaves nobody out. A schedule's plan is checked so when it is added.
    read_behind: ReadBehind | None = None
    # Tells whether a tenant is within the caller's limits.
    is_permitted: Callable[[str], bool] = lambda tenant: True
    # The list is not the one that the plan's selectors were written for, so some may match nothing.
    list_has_changed: bool = False
    # Leaves out the tenants that have a later version.
    never_back: bool = False


def pop_criteria(data: dict[Any, Any], source: Source) -> Criteria:
    """Takes the selectors out of a plan's keys. Like its tenants, they are no part of its definition."""
    written = {key: data.pop(key) for key in list(data) if snake_case(str(key)) in Selectors.model_fields}
    try:
        return Criteria.of(Selectors.model_validate(plain_copy(written, (), source, limits.FILE_BYTES)))
    except ValidationError as invalid:
        for path, message in explain(invalid):
            source.report(path, message)
        return Criteria()


@dataclass
class TenantSelection:
    """Selects the tenants of one plan. `tenants` is always a map from a position in the list to a tenant."""

    own: Criteria
    narrowing: Narrowing
    source: Source
    # Whether the list came from a URL or a database. If so, the caller may not know what is in it.
    fetched: bool
    warnings: list[str] = field(default_factory=list)

    @property
    def behind(self) -> bool:
        return self.own.behind or self.narrowing.criteria.behind

    @property
    def details(self) -> dict[str, object]:
        """The selectors that were given, as the audit log records them."""
        own = {f"plan_{name}": given for name, given in self.own.lists.items()}
        return {**own, **self.narrowing.criteria.lists, **({"behind": True} if self.behind else {})}

    @property
    def written(self) -> str:
        """The selectors' part of the plan's digest."""
        return json.dumps(self.details, sort_keys=True) if self.details else ""

    def matching(self, tenants: dict[int, Tenant], known: Collection[Tenant]) -> dict[int, Tenant]:
        """Applies all the selectors but `behind`. Each id and value must match one of `known`."""
        callers, problems = self.narrowing.criteria, len(self.source.problems)
        if not tenants:
            return tenants
        known = self._shown(known)
        is_excused = self.narrowing.list_has_changed and not self.source.only
        for path, message in self._misses(self.own, known):
            if is_excused:
                self.warnings.append(f"{format_path(path)}: {shortened(message)}")
            else:
                self.source.report(path, message)
        for path, message in _unknown_fields(self.own, known):
            self.source.report(path, message)
        for path, message in (*self._misses(callers, known), *_unknown_fields(callers, known)):
            self._report_argument(path, message)
        allowed = self.own.apply(tenants)
        self._refuse_widening(tenants, allowed)
        matching = callers.apply(allowed)
        if len(self.source.problems) > problems:
            # The checks go on, but neither they nor a denial may show who else a fetched list has.
            return {} if self.fetched else matching
        if len(self._shown(matching.values())) < len(matching):
            raise Denied(
                "The fetched list has tenants outside your limits. Select yours with `only` or `where`."
            )
        if not (matching or self.behind):
            self._report_argument((), "no tenant is selected: `only`, `exclude` and `where` must all hold")
        return matching

    def still_behind(
        self, matching: dict[int, Tenant], listed: Collection[Tenant], name: str, version: str
    ) -> tuple[dict[int, Tenant], SelectionView | None]:
        """Applies `behind`. Also returns the counts, unless there are no selectors."""
        ids = [tenant["id"] for tenant in matching.values()]
        found = Behind(ids, [], [])
        # A caller is about to be denied for a tenant outside its limits, whatever that tenant's version.
        may_read = ids and not self.source.problems and all(map(self.narrowing.is_permitted, ids))
        if self.behind and may_read and self.narrowing.read_behind:
            found = self.narrowing.read_behind(name, version, ids)
        ahead, is_scheduled = found.ahead, self.narrowing.never_back
        if ahead and not is_scheduled:
            self.warnings.append(
                f"this takes {counted(len(ahead), 'tenant')} back from a later version of {name} to "
                f"{version}, such as {min(ahead)}"
            )
        wanted = set(found.for_schedule if is_scheduled else found.tenants)
        selected = {position: tenant for position, tenant in matching.items() if tenant["id"] in wanted}
        if not self.details:
            return selected, None
        total, current = len(self._shown(listed)), len(ids) - len(found.tenants)
        parts = [f"{len(selected):,} of {counted(total, 'tenant')} selected"]
        parts += [f"{current:,} already at version {version}"] if current else []
        if is_scheduled:
            spared = {"at a later version": ahead, "rolled back by a person": found.rolled_back}
            parts += [f"{len(tenants):,} {why}" for why, tenants in spared.items() if tenants]
        text = "; ".join(parts)
        return selected, SelectionView(
            selected=len(selected),
            listed=total,
            current=current,
            ahead=len(ahead),
            text=text if selected else f"Nothing is behind: {text}",
        )

    def _shown(self, tenants: Collection[Tenant]) -> Collection[Tenant]:
        """Returns the tenants that a message may name or count."""
        if not self.fetched:
            return tenants
        return [tenant for tenant in tenants if self.narrowing.is_permitted(tenant["id"])]

    def _misses(self, criteria: Criteria, known: Collection[Tenant]) -> Iterator[tuple[KeyPath, str]]:
        """Yields the ids and the values that match no tenant."""
        ids = {tenant["id"] for tenant in known}
        # Whether a fetched list has a tenant outside the caller's limits is not told.
        exclude = [id for id in criteria.exclude if not self.fetched or self.narrowing.is_permitted(id)]
        for key, given in (("only", criteria.only or []), ("exclude", exclude)):
            missing = [id for id in dict.fromkeys(given) if id not in ids]
            for id in missing[:_MISSES_HINTED]:
                yield (key,), f"no tenant has the id {id!r}; {_id_hint(id, ids)}"
            if more := missing[_MISSES_HINTED:]:
                yield (key,), f"no tenant has {counted(len(more), 'more id')}: {', '.join(more[:50])}"
        for name, wanted in criteria.where:
            if not _has_field(known, name):
                continue
            found = {form for tenant in known for form in forms_in(tenant, name)}
            values = {form for form in found if isinstance(form, str)}
            unmatched = [value for value in as_list(wanted) if not wanted_forms([value]) & found]
            for value in unmatched[:_MISSES_HINTED]:
                hint = _nearest_of_many(folded(value), values)
                yield ("where", name), f"no tenant has the value {as_text(value)!r}; {hint}"

    def _refuse_widening(self, tenants: dict[int, Tenant], allowed: dict[int, Tenant]) -> None:
        """Reports the tenants that the caller asks for by name, and that the plan itself leaves out."""
        named = set(self.narrowing.criteria.only or ())
        left_out = (tenants[position] for position in tenants if position not in allowed)
        if refused := [tenant["id"] for tenant in self._shown(list(left_out)) if tenant["id"] in named]:
            first, is_listed = refused[0], not self.own.only or refused[0] in self.own.only
            key = "exclude" if first in self.own.exclude else "where" if is_listed else "only"
            more = f", and the plan leaves out {len(refused) - 1:,} more of these" if refused[1:] else ""
            self._report_argument(("only",), f"the plan's `{key}` leaves out {first!r}{more}; edit the plan")

    def _report_argument(self, path: KeyPath, message: str) -> None:
        """Reports a problem that need not be on a line of the plan."""
        self.source.problems.append(Problem(shortened(message), format_path((*self.source.root, *path))))


def _has_field(tenants: Collection[Tenant], name: str) -> bool:
    return any(field_of(tenant, name) is not None for tenant in tenants)


def _unknown_fields(criteria: Criteria, known: Collection[Tenant]) -> Iterator[tuple[KeyPath, str]]:
    for name, _ in criteria.where:
        if not _has_field(known, name):
            fields = {key for tenant in known for key in tenant} - {name}
            yield ("where", name), f"no tenant has this field; {_nearest_of_many(name, fields)}"


def _id_hint(id: str, ids: Collection[str]) -> str:
    if "," in id and all(part.strip() in ids for part in id.split(",")):
        return "give several ids as a list"
    if whole := min((other for other in ids if other.startswith(f"{id},")), default=None):
        return f"did you mean {whole!r}? In a list with commas, put it in double quotes"
    return _nearest_of_many(id, ids)


def _nearest_of_many(word: str, known: Collection[str]) -> str:
    """Gives `nearest` only the likeliest words, because it compares no more than a few hundred."""
    lower = word.casefold()

    def shared_ends(other: str) -> int:
        other = other.casefold()
        return len(commonprefix([lower, other])) + len(commonprefix([lower[::-1], other[::-1]]))  # noqa: RUF071

    candidates = heapq.nlargest(_CANDIDATES, known, key=shared_ends)
    if same := [other for other in candidates if other.casefold() == lower]:
        return f"did you mean {min(same)!r}?"
    return nearest(word, candidates)
