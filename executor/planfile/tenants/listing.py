"""Picks the tenants out of a document or a table, by `select` and `id`."""

from dataclasses import dataclass
from typing import Any

from executor.domain import limits
from executor.domain.cells import columns_of, typed, untyped
from executor.domain.model import Model
from executor.domain.search import Expression, search_list
from executor.domain.spec import Tenant
from executor.domain.values import Name, as_text, nearest, snake_case
from executor.planfile.checks.tenants import choose_id, is_task, with_id

_HINT_FOR_A_MAP = "pick the tenants with `select`, or with `select: '@'` if its keys are their ids"
_HINT_FOR_A_SCALAR = "if the file has one tenant on each line, end its name in .jsonl or .txt"


class Listing(Model):
    select: Expression | None = None
    id: Name | None = None


@dataclass(frozen=True)
class Picked:
    # The selected entries. They are the document's own objects, so `id()` finds them in it.
    entries: list[Any]
    # The entries' keys, if they came from a map.
    keys: list[str] | None
    # The whole list that the entries came from, before `select` filtered it.
    among: list[Any]

    def tenant(self, position: int, id_field: str | None) -> Tenant:
        """Returns one entry as a tenant. Raises ValueError if its id or its field names are unclear."""
        entry = _with_snake_keys(self.entries[position])
        if self.keys is None or id_field is not None:
            return choose_id(entry, id_field)
        return with_id(entry or {}, self.keys[position])


def pick(data: Any, select: str | None) -> Picked:
    """Finds the tenants in `data`. Raises ValueError if there is no list or map of them."""
    # A list of Executor's own Tasks has none of the tenants' fields, so the plan's `select` does not apply to
    # it.
    if isinstance(data, list) and all(map(is_task, data)):
        select = None
    if isinstance(data, dict) and list(data) == ["error"]:
        raise ValueError(f"it contains an error instead of tenants: {as_text(data['error'])}")
    if select is None and isinstance(data, dict) and [snake_case(key) for key in data] == ["tenants"]:
        (found,), read = data.values(), None
    else:
        found, read = search_list(select or "@", data)
    if isinstance(found, list | dict) and len(found) > limits.TENANTS:
        raise ValueError(f"there are more than the limit of {limits.TENANTS:,} tenants")
    if isinstance(found, list):
        return Picked(found, None, found if read is None else read)
    if select is None:
        hint = _HINT_FOR_A_MAP if isinstance(found, dict) else _HINT_FOR_A_SCALAR
        raise ValueError(f"must contain a list of tenants, but contains {_described(found)}; {hint}")
    if not isinstance(found, dict):
        raise ValueError(f"`select` must pick a list or a map of tenants out of {_described(data)}")
    if without_fields := [key for key, value in found.items() if not isinstance(value, dict | None)]:
        raise ValueError(
            f"`select` gives a map in which {without_fields[0]!r} has no map of fields; "
            "select the list of tenants, or keys(...) if the keys are the ids"
        )
    return Picked(list(found.values()), list(found), list(found.values()))


def _described(data: object) -> str:
    if isinstance(data, dict):
        return f"a map of {', '.join(data)}"
    return "a list" if isinstance(data, list) else repr(data)


def _with_snake_keys(tenant: Any) -> Any:
    """Spells the tenant's field names in snake_case, as is done with a table's headers."""
    if not isinstance(tenant, dict):
        return tenant
    spelt: dict[str, str] = {}
    for key in tenant:
        if (other := spelt.setdefault(snake_case(key), key)) != key:
            raise ValueError(f"the fields {other!r} and {key!r} are both {snake_case(key)}")
    return {name: untyped(tenant[key]) for name, key in spelt.items()}


def with_cells(rows: list[Tenant]) -> list[Tenant]:
    """Gives a table's cells their types, so that `select` can compare booleans and numbers."""
    columns = columns_of(rows)
    return [_Row({name: typed(cell, columns.get(name)) for name, cell in row.items()}) for row in rows]


class _Row(dict[str, Any]):
    def get(self, name: str, default: Any = None) -> Any:
        """Refuses an unknown column.

        JMESPath would treat it as null, so a misspelt `[?!skip]` would select every row.
        """
        if snake_case(name) not in self:
            raise ValueError(f"there is no column {name}; {nearest(snake_case(name), self)}")
        return self[snake_case(name)]


# JMESPath's functions recognise a type by its class's name.
_Row.__name__ = "dict"
