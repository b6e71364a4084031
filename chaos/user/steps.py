"""Defines two releases of one custom step. Only the first has an `undo`."""

import os

from chaos.user.call import call
from executor import Step, StepContext, StepError, step


class Migrate(Step):
    url: str
    headers: dict[str, str]

    def run(self, context: StepContext) -> None:
        self._send(self.headers, context)

    def _send(self, headers: dict[str, str], context: StepContext) -> None:
        if (status := call(self.url, headers, context.idempotency_key)) != 200:
            raise StepError(f"the target answered {status}", transient=status != 400)


class ReversibleMigrate(Migrate):
    def undo(self, context: StepContext) -> None:
        self._send({**self.headers, "Unit": f"undo {self.headers['Unit']}", "Step": "own"}, context)


step("migrate")(Migrate if os.environ.get("CHAOS_RELEASE") == "2" else ReversibleMigrate)
