"""Checks a plan's gates."""

from collections.abc import Mapping

from executor.domain.spec import PlanDefinition, Tenant
from executor.planfile.checks.templates import TemplateCheck
from executor.steps.types import StepTypes


def check_gates(
    definition: PlanDefinition, tenants: Mapping[int, Tenant], templates: TemplateCheck, types: StepTypes
) -> None:
    names = [gate.name for gate in definition.gates]
    for index, name in enumerate(names):
        if name in names[:index]:
            templates.source.report(("gates", index, "name"), f"another gate is named '{name}'")
