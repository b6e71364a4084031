"""What a worker knows of a stage that it has claimed. The checks decide by this."""

from dataclasses import dataclass, field

from executor.domain.spec import PlanDefinition
from executor.domain.task import Task
from executor.engine.engine import Engine
from executor.engine.runner.later_plans import LaterPlans
from executor.engine.runner.plan_needs import PlanNeeds
from executor.engine.runner.step_loop import StageRun
from executor.engine.runner.work_units import WorkUnit
from executor.ledger.claims import Claim
from executor.steps.context import LeasedTask
from executor.steps.context.redactor import Redactor
from executor.steps.types import StepTypes
from executor.templates.secrets import Secrets


@dataclass(slots=True)
class ClaimedStage:
    claim: Claim
    leased: LeasedTask
    definition: PlanDefinition
    needs: PlanNeeds
    engine: Engine
    types: StepTypes
    secrets: Secrets
    on_demand: bool
    # `choose` sets these two.
    unit: WorkUnit = field(init=False)
    run: StageRun = field(init=False)
    # These are built when first used, so that a Task can be stopped without reading its outputs.
    _redactor: Redactor | None = field(default=None, init=False)
    _later_plans: LaterPlans | None = field(default=None, init=False)

    @property
    def task(self) -> Task:
        return self.leased.task

    @property
    def redactor(self) -> Redactor:
        if self._redactor is None:
            self._redactor = Redactor(self.leased, self.definition, self.secrets, self.needs.secrets)
        return self._redactor

    @property
    def later_plans(self) -> LaterPlans:
        if self._later_plans is None:
            variables = self.redactor.variables
            if not (self.task.tried or self.task.checkpoint):
                # A Task that starts from its first stage will have new outputs.
                variables = {**variables, "steps": {}}
            contested = self.claim.contested
            self._later_plans = LaterPlans(
                self.engine.tasks, self.definition, self.types, variables, contested
            )
        return self._later_plans

    def choose(self, unit: WorkUnit) -> None:
        self.unit = unit
        self.run = StageRun(self.leased, self.definition, unit, self.types, self.redactor, self.later_plans)
