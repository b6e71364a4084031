"""`wait`: let time pass, without occupying a worker."""

from executor.domain.outcomes import Wait
from executor.domain.spec import StepSpec
from executor.domain.values import Duration
from executor.steps.base import BaseStep, Effect
from executor.steps.context import RunContext


class WaitStep(BaseStep):
    stores_data = False
    commits_first = True

    duration: Duration

    @classmethod
    def effect(cls, spec: StepSpec) -> Effect:
        return Effect.NONE

    def run(self, context: RunContext) -> Wait | None:
        if context.state.get("waited") or not self.duration:
            return None
        context.state["waited"] = True
        return Wait(self.duration)

    def waits(self) -> tuple[float, float]:
        return float(self.duration), float(self.duration)
