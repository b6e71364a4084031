"""Checks the work that a schedule starts: its plan or its Celery task. Both depend on the settings."""

from dataclasses import dataclass, replace
from functools import partial
from time import time
from typing import Any

from pydantic_core import to_json

from executor.domain import limits
from executor.domain.errors import InvalidPlan
from executor.domain.events import Millis
from executor.domain.schedule.spec import ScheduleSpec, TaskSpec
from executor.domain.schedule.state import PlanCopy
from executor.domain.source import Source, format_path
from executor.domain.view import clock, moment
from executor.planfile.check import check
from executor.planfile.checks.workers import WorkerNames
from executor.settings import Settings
from executor.steps.celery_task import CeleryTask
from executor.steps.setup import ReadCapabilities, app_lacks_results
from executor.steps.targets import Targets


def firing_of(spec: ScheduleSpec, at: Millis) -> dict[str, Any]:
    """Returns the variable `firing` of a plan's templates."""
    day = moment(at).astimezone(spec.firings.zone).date()
    return {"time": clock(moment(at)), "date": day.isoformat(), "payload": spec.payload}


@dataclass(frozen=True)
class WorkChecks:
    settings: Settings
    capabilities: ReadCapabilities
    targets: Targets

    def check_task(self, task: TaskSpec) -> None:
        """Raises ValidationError for a name, queue or app that a `celery_task` step could not have either."""
        targets = replace(
            self.targets,
            check_name=WorkerNames(self.settings, self.capabilities).check,
            app_lacks_results=partial(app_lacks_results, self.settings, self.capabilities),
        )
        CeleryTask.from_fields(task.model_dump(exclude={"args", "kwargs"}), targets)

    def check_plan(
        self, written: object, spec: ScheduleSpec, source: Source
    ) -> tuple[PlanCopy, dict[str, Any]] | None:
        """Returns the plan's summary and its data, or None if it is invalid. Problems go to `source`.

        Tenants that come from a URL or a database are not read here, but at each firing.
        """
        if isinstance(written, str):
            source.report(("plan",), "only a local caller may name a file; give the plan itself")
            return None
        plan = written if isinstance(written, Source) else source.part(("plan",), written)
        fired_now = replace(plan, firing=firing_of(spec, round(time() * 1000)))
        try:
            checked = check(fired_now, {}, self.settings, self.capabilities, fetch=False)
        except InvalidPlan as invalid:
            source.problems += invalid.problems
            return None
        if len(to_json(plan.data, serialize_unknown=True)) > limits.SCHEDULED_PLAN_BYTES:
            most = limits.SCHEDULED_PLAN_BYTES // limits.MIB
            source.report(
                ("plan",),
                f"is larger than the limit of {most} MiB; read its tenants from a URL or a database",
            )
        path = format_path((*source.root, "plan"))
        source.warnings += [f"{path}: {warning}" for warning in checked.warnings]
        if checked.definition.behind and not checked.fetched:
            source.warnings.append(
                f"{path}: its tenants are copied now, so `behind` will miss new ones and keep those that "
                "leave; read them from a `url` or a `database`"
            )
        tenants = None if checked.fetched else len(checked.tenants)
        return PlanCopy(checked.definition.name, checked.digest(), plan.files, tenants), plan.data
