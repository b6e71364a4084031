"""Defines a custom step that does nothing. A workload names this module in EXECUTOR_INCLUDE."""

from executor import Step, StepContext, step


@step("no_op")
class NoOp(Step):
    def run(self, context: StepContext) -> None:
        pass
