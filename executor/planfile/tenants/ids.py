"""Reads a list of tenants that belongs to no plan."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from executor.domain.errors import InvalidPlan
from executor.domain.source import FilePath, Source, TooLarge
from executor.planfile.checks.tenants import check_tenants
from executor.planfile.files.plan import TenantOptions, read_tenants_of


def read_ids(
    tenants: Iterable[Any] | FilePath,
    encoding: str | None = None,
    id_field: str | None = None,
    header: bool | None = None,
) -> list[str]:
    """Returns the ids in a list or a tenant file, read by a plan's rules. Raises InvalidPlan."""
    file, listed = (tenants, None) if isinstance(tenants, str | os.PathLike) else (None, list(tenants))
    source = Source({"tenants": listed})
    read_tenants_of(source, Path(), TenantOptions(file, encoding, id_field, header))
    with suppress(TooLarge):
        found = check_tenants(source.data["tenants"], source)
    if source.problems:
        raise InvalidPlan(source.problems)
    return [tenant["id"] for tenant in found.values()]
