"""`wait`: let time pass, holding no worker."""

from executor.application.step import BaseStep, Effect, RunContext, Wait
from executor.domain.spec import StepSpec
from executor.domain.values import Duration


class WaitStep(BaseStep):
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
