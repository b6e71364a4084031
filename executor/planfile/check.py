"""Checks plans and schedules against the settings here, and against what the workers have."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

from executor.domain.source import Source
from executor.domain.values import nearest
from executor.planfile.checks.plan import CheckedPlan, check_plan
from executor.planfile.checks.tenant_url import TenantUrl
from executor.planfile.checks.tenants import UNREAD
from executor.planfile.tenants.url import TenantList, fetch_tenants
from executor.settings import Settings
from executor.steps.setup import ReadCapabilities, leads_to_cluster, step_types, targets_of
from executor.templates.secrets import Secrets


def check(
    source: Source,
    vars: Mapping[str, Any],
    settings: Settings,
    capabilities: ReadCapabilities,
    *,
    fetch: bool = True,
) -> CheckedPlan:
    """Checks a plan. Without `fetch`, a tenant URL is not read, so its secrets are not needed."""
    capabilities = cache(capabilities)
    targets = replace(
        targets_of(settings, None, None),
        check_name=partial(_check_name, settings, capabilities),
        any_program=source.folder is not None,
        is_cluster=cache(partial(leads_to_cluster, settings, capabilities)),
    )
    secrets = Secrets(os.environ, "where the plan is checked")
    url = TenantUrl(partial(fetch_tenants, targets.http), secrets.get, secrets.redact)
    if not fetch:
        url = replace(url, fetch=_leave_unread, secret=str)
    types = step_types(settings, targets, capabilities)
    return check_plan(source, vars, types, settings, url)


def _leave_unread(fields: dict[str, Any]) -> object:
    TenantList.model_validate(fields)
    return UNREAD


def _check_name(settings: Settings, capabilities: ReadCapabilities, kind: str, name: str) -> None:
    own = settings.names[kind]
    if name in own:
        return
    theirs = capabilities()
    known = {*own, *(theirs or {}).get(kind, ())}
    # If neither the settings nor any worker list names of this kind, the name cannot be judged.
    if name not in known and (own or theirs is not None):
        raise ValueError(f"no {kind} is named '{name}' in the settings; {nearest(name, known)}")
