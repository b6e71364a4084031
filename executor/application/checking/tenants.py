"""Checks the list of tenants."""

from typing import Any

from executor.application.checking.data import plain_copy
from executor.application.checking.source import Source
from executor.domain import limits
from executor.domain.spec import Tenant
from executor.domain.values import as_text, check_name, snake_case

ID_COLUMNS = ("id", "tenant", "tenant_id")
ID_HINT = "id, tenant, tenant_id or tenantId"
# Stands for a list whose file could not be read. That has been reported.
UNREAD = object()


def check_tenants(written: Any, source: Source) -> dict[int, Tenant]:
    """The valid tenants, by their position in the list."""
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
            tenant = _with_id(plain_copy(entry, path, source, limits.TENANT_BYTES))
        except ValueError as error:
            source.report(path, str(error))
            continue
        first = first_seen.setdefault(tenant["id"], position)
        if first == position:
            tenants[position] = tenant
        else:
            _, line = source.locate(("tenants", first))
            where = f"on line {line}" if line else f"at tenants[{first}]"
            source.report(path, f"tenant {tenant['id']!r} is listed twice, first {where}")
    return tenants


def _list_fault(written: Any) -> str | None:
    if written is None:
        return "is required"
    if isinstance(written, str):
        return "only a local caller may name a file; give the tenants as a list"
    if not isinstance(written, list | tuple):
        return "must be a list, the name of a file, or a map with a `url`"
    if len(written) > limits.TENANTS:
        return f"there are more than the limit of {limits.TENANTS:,} tenants"
    return None if written else "there are no tenants"


def _with_id(entry: Any) -> Tenant:
    fields = entry if isinstance(entry, dict) else {"id": entry}
    named = ["id"] if "id" in fields else [key for key in fields if snake_case(key) in ID_COLUMNS]
    if not named:
        raise ValueError(f"the tenant has no id; name one of its fields {ID_HINT}")
    if len(named) > 1:
        raise ValueError(f"both {named[0]} and {named[1]} could be the id; name the right one id")
    value = fields.pop(named[0])
    if value is None:
        raise ValueError('the id is null; if that is its name, write "null"')
    if isinstance(value, dict | list):
        raise ValueError("the id must be text")
    try:
        return {"id": check_name(as_text(value).strip()), **fields}
    except ValueError as error:
        raise ValueError(f"the id {error}") from None
