"""Checks a plan against the settings here, and against what the workers have."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

from executor.application.checking.plan import CheckedPlan, Defaults, check_plan
from executor.application.checking.source import Source
from executor.application.checking.tenant_url import TenantUrl
from executor.application.secrets import Secrets
from executor.domain.values import nearest
from executor.infrastructure.files.url import fetch_tenants
from executor.settings import Settings
from executor.wiring.steps import Fleet, step_types, targets_of


def check(source: Source, vars: Mapping[str, Any], settings: Settings, fleet: Fleet) -> CheckedPlan:
    fleet, given = cache(fleet), settings.health_check
    polling = {
        "path": given.path,
        "interval": given.interval,
        "attempts": given.attempts,
        "expect": {given.field: "{{ plan.version }}"},
    }
    targets = replace(targets_of(settings, None, None), check_name=partial(_check_name, settings, fleet))
    url = TenantUrl(partial(fetch_tenants, targets.http), Secrets(os.environ, "where the plan is checked"))
    types = step_types(settings, targets, fleet)
    return check_plan(source, vars, types, Defaults(settings.max_concurrency, polling), url)


def _check_name(settings: Settings, fleet: Fleet, kind: str, name: str) -> None:
    own = settings.services.keys() if kind == "service" else settings.connections.keys()
    if name in own:
        return
    theirs = fleet()
    known = {*own, *(theirs or {}).get(kind, ())}
    # With no settings here and no word from any worker, there is nothing to judge by.
    if name not in known and (own or theirs is not None):
        raise ValueError(f"no {kind} is named '{name}' in the settings; {nearest(name, known)}")
