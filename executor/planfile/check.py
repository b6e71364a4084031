"""Checks plans and schedules against the settings here, and against what the workers have."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

from executor.domain.source import Source
from executor.domain.values import snake_keys
from executor.planfile.checks.plan import CheckedPlan, check_plan
from executor.planfile.checks.selection import Narrowing
from executor.planfile.checks.tenant_source import TenantSource
from executor.planfile.checks.tenants import UNREAD
from executor.planfile.checks.workers import WorkerNames
from executor.planfile.tenants.database import TenantQuery, query_tenants
from executor.planfile.tenants.url import TenantList, fetch_tenants
from executor.settings import Settings
from executor.steps.setup import (
    ReadCapabilities,
    app_lacks_results,
    dialect_of,
    leads_to_cluster,
    step_types,
    targets_of,
)
from executor.steps.targets import Targets
from executor.templates.secrets import Secrets, secrets_named


def check(
    source: Source,
    vars: Mapping[str, Any],
    settings: Settings,
    capabilities: ReadCapabilities,
    *,
    fetch: bool = True,
    narrowing: Narrowing | None = None,
) -> CheckedPlan:
    """Checks a plan. Without `fetch`, a tenant URL or query is not read, so its secrets are not needed."""
    capabilities = cache(capabilities)
    names = WorkerNames(settings, capabilities)
    targets = replace(
        targets_of(settings, None, None),
        check_name=names.check,
        any_program=source.folder is not None,
        is_cluster=cache(partial(leads_to_cluster, settings, capabilities)),
        app_lacks_results=partial(app_lacks_results, settings, capabilities),
        dialect_of=partial(dialect_of, settings, capabilities),
    )
    secrets = Secrets(os.environ, "where the plan is checked")
    fetcher = TenantSource(partial(_fetch, targets), secrets.get, secrets.redact)
    if not fetch:
        fetcher = replace(fetcher, fetch=partial(_leave_unread, names), secret=str)
    types = step_types(settings, targets, capabilities)
    checked = check_plan(source, vars, types, settings, fetcher, narrowing or Narrowing())
    lacking = list(names.lacking(secrets_named(checked.definition)))
    return replace(checked, warnings=checked.warnings + lacking, lacking=lacking)


def _is_query(fields: dict[str, Any]) -> bool:
    return not snake_keys(fields).keys().isdisjoint({"database", "sql"})


def _fetch(targets: Targets, fields: dict[str, Any]) -> object:
    return (
        query_tenants(targets.databases, fields) if _is_query(fields) else fetch_tenants(targets.http, fields)
    )


def _leave_unread(names: WorkerNames, fields: dict[str, Any]) -> object:
    if _is_query(fields):
        names.check("database", TenantQuery.model_validate(fields).database)
    else:
        TenantList.model_validate(fields)
    return UNREAD
