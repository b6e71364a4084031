"""Builds what `validate` shows of a plan that has passed its checks."""

import time
from collections import Counter

from executor.domain.plan.waves import deal
from executor.planfile.checks.plan import CheckedPlan
from executor.planfile.views import ValidationView
from executor.windows.cohorts import Cohort
from executor.windows.forecast import Outlook, describe_windows, forecast


def describe_checked(checked: CheckedPlan) -> ValidationView:
    """It needs no Redis, so its forecast goes by this machine's clock, and knows of no freeze."""
    definition, now = checked.definition, round(time.time() * 1000)
    waves, tenants = deal(definition, checked.tenants)
    pending = Counter(
        Cohort(index, checked.windows[tenant["id"]])
        for index, wave in enumerate(waves if checked.windows else ())
        for tenant in tenants[wave.start : wave.stop]
    )
    return ValidationView(
        name=definition.name,
        version=definition.version,
        stages=[stage.name for stage in definition.stages],
        tenants=checked.tenants,
        selection=checked.selection,
        waves={wave.name: wave.size for wave in waves if wave.name},
        windows=describe_windows(pending, now),
        forecast=forecast(Outlook(now, waves, pending, definition.rate)) if pending else None,
        warnings=checked.warnings,
    )
