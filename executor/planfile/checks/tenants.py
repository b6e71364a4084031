"""Checks the list of tenants, and decides which field of each is its id."""

import os
import unicodedata
from typing import Any

from executor.domain import limits
from executor.domain.plan.waves import field_of
from executor.domain.source import Source, TooLarge
from executor.domain.spec import Tenant
from executor.domain.storable import plain_copy
from executor.domain.values import as_text, check_name, is_blank, nearest, snake_case, snake_keys

ID_COLUMNS = ("id", "tenant", "tenant_id")
ID_HINT = "id, tenant, tenant_id or tenantId"
# Replaces a tenant list that could not be read. The problem has been reported already.
UNREAD = object()
_MOST_PROBLEMS = 1000
_CHOOSE_ID_HINT = "say which field is the id, with `id` under `tenants` or with --id-field"


def check_tenants(written: Any, source: Source) -> dict[int, Tenant]:
    """Returns the valid tenants, by their position in the list, and reports the others."""
    if written is UNREAD:
        return {}
    if fault := _list_fault(written):
        source.report(("tenants",), fault)
        return {}
    tenants: dict[int, Tenant] = {}
    first_seen: dict[str, int] = {}
    for position, entry in enumerate(written):
        path = ("tenants", position)
        try:
            entry = plain_copy(entry, path, source, limits.TENANT_BYTES)
            tenant = _checked(entry if source.ids_chosen and _has_id(entry) else choose_id(entry, None))
        except ValueError as error:
            source.report(path, str(error))
            if len(source.problems) >= _MOST_PROBLEMS:
                raise TooLarge from None
            continue
        first = first_seen.setdefault(tenant["id"], position)
        if first == position:
            tenants[position] = tenant
        else:
            _, line = source.locate(("tenants", first))
            where = f"on line {line}" if line else f"at tenants[{first}]"
            source.report(path, f"tenant {tenant['id']!r} is listed twice, first {where}")
    return tenants


def narrowed(tenants: dict[int, Tenant], ids: list[str]) -> dict[int, Tenant]:
    """Returns the tenants with these ids. An id that is not in the list becomes a tenant with only an id."""
    wanted = dict.fromkeys(map(_as_id, ids))
    kept = {position: tenant for position, tenant in tenants.items() if tenant["id"] in wanted}
    known = {tenant["id"] for tenant in kept.values()}
    return kept | dict(enumerate(({"id": id} for id in wanted if id not in known), max(tenants) + 1))


def _list_fault(written: Any) -> str | None:
    if written is None:
        return "is required"
    if names_a_file(written):
        return "only a local caller may name a file; give the tenants as a list"
    if not isinstance(written, list | tuple):
        return "must be a list, the name of a file, or a map with a `file`, a `url` or a `database`"
    if len(written) > limits.TENANTS:
        return f"there are more than the limit of {limits.TENANTS:,} tenants"
    return None if written else "there are no tenants"


def names_a_file(tenants: object) -> bool:
    return isinstance(tenants, str | os.PathLike) or (
        isinstance(tenants, dict) and any(snake_case(str(key)) == "file" for key in tenants)
    )


def fetches_tenants(plan: object) -> bool:
    """Tells whether the plan gets its tenants from a URL or a database.

    This is only for a plan that may not name a file, such as one that came over HTTP or Celery.
    """
    return isinstance(snake_keys(plan).get("tenants"), dict)


def is_task(entry: object) -> bool:
    """Tells whether the entry is a Task or a dead letter from Executor's own JSON output."""
    if not (isinstance(entry, dict) and entry.keys() >= {"id", "plan_id", "tenant"}):
        return False
    return as_text(entry["id"]).startswith(f"{entry['plan_id']}-")


def choose_id(entry: Any, field: str | None) -> Tenant:
    """Returns the tenant with its id under `id`, or raises ValueError.

    `field` names the field that has the id. Without it, the names in ID_COLUMNS are tried.
    """
    if is_task(entry):
        return {"id": entry["tenant"]}
    if not isinstance(entry, dict):
        return {"id": entry}
    if field is not None:
        if (id := field_of(entry, field)) is None:
            raise ValueError(f"the tenant has no {field}, which is to be its id; {nearest(field, entry)}")
        return with_id(entry, id)
    named = [key for key in entry if key != "id" and snake_case(key) in ID_COLUMNS]
    if "id" in entry:
        named.insert(0, "id")
    if not named:
        raise ValueError(
            f"the tenant has no field named {ID_HINT}; {_CHOOSE_ID_HINT}; it has {', '.join(entry)}"
        )
    first, *others = named
    for other in others:
        value = entry[other]
        if not (is_blank(value) or isinstance(value, dict | list) or _as_id(value) == _as_id(entry[first])):
            raise ValueError(
                f"both {first} and {other} could be the id, and they differ; {_CHOOSE_ID_HINT}, or rename one"
            )
    return {"id": entry[first], **{key: value for key, value in entry.items() if key != first}}


def with_id(fields: Tenant, id: object) -> Tenant:
    """Returns the fields with this id. If they had a different `id`, that is kept as `source_id`."""
    rest = {key: value for key, value in fields.items() if key != "id"}
    displaced = {"source_id": fields["id"]} if fields.get("id", id) != id else {}
    return {"id": id, **displaced, **rest}


def _has_id(entry: object) -> bool:
    return isinstance(entry, dict) and "id" in entry


def _as_id(value: object) -> str:
    """Normalises an id, so that all its spellings share one lock. macOS writes `é` as two characters."""
    return unicodedata.normalize("NFC", as_text(value).strip())


def _checked(tenant: Tenant) -> Tenant:
    if (id := tenant["id"]) is None:
        raise ValueError('the id is null; if that is its name, write "null"')
    if isinstance(id, dict | list):
        raise ValueError("the id must be text")
    try:
        return {**tenant, "id": check_name(_as_id(id))}
    except ValueError as error:
        raise ValueError(f"the id {error}") from None
