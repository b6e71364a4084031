"""Builds what `validate` shows of a plan that has passed its checks."""

from executor.domain.plan.waves import deal
from executor.planfile.checks.plan import CheckedPlan
from executor.planfile.views import ValidationView


def describe_checked(checked: CheckedPlan) -> ValidationView:
    definition = checked.definition
    return ValidationView(
        name=definition.name,
        version=definition.version,
        stages=[stage.name for stage in definition.stages],
        tenants=checked.tenants,
        waves={wave.name: wave.size for wave in deal(definition, checked.tenants)[0] if wave.name},
        warnings=checked.warnings,
    )
