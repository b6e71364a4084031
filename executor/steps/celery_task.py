"""`celery_task`: call a Celery task of the user's own, and wait for its result."""

from fnmatch import fnmatchcase
from itertools import count
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from pydantic import Field, ValidationInfo, field_validator

from executor.application.records import TaskCall
from executor.application.step import Deferred, Preview, RunContext, StepError, Wait
from executor.domain.spec import StepSpec
from executor.domain.values import Name, as_text
from executor.steps.targets import Key, TargetStep

# Celery's own tasks, such as `celery.map`, call whatever task their arguments name.
_NEVER = ("executor.", "celery.")
_FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.1, 5


class CeleryTask(TargetStep):  # type: ignore[no-redef]  # mypy gives `__init__` its own `kwargs`.
    name: Name
    args: list[Any] = Field(default_factory=list)
    kwargs: dict[str, Any] = Field(default_factory=dict)
    queue: Key = "celery"

    @field_validator("name")
    @classmethod
    def _allowed(cls, name: str | Deferred, info: ValidationInfo) -> str | Deferred:
        if isinstance(name, Deferred):
            return name
        if name.startswith(_NEVER):
            raise ValueError(f"{name!r} is one of Executor's or Celery's own tasks")
        allowed = info.context and info.context.allowed_tasks
        if allowed is not None and not any(fnmatchcase(name, pattern) for pattern in allowed):
            raise ValueError(f"{name!r} is not among allowed_tasks")
        return name

    @classmethod
    def describe(cls, spec: StepSpec) -> str:
        return f"the Celery task {spec.get('name')}"

    def preview(self) -> list[Preview]:
        return [Preview(f"{self.name} on {self.queue}", as_text({"args": self.args, "kwargs": self.kwargs}))]

    def run(self, context: RunContext) -> dict[str, Any] | Wait:
        state = context.state
        if "id" not in state:
            state["id"] = self._send(context)
        if (outcome := self._targets.tasks().outcome(state["id"])) is None:
            state["pause"] = min(state.get("pause", _FIRST_POLL_SECONDS) * 1.5, _LONGEST_POLL_SECONDS)
            return Wait(state["pause"], f"the Celery task {self.name}")
        if outcome.error is not None:
            raise StepError(f"{self.name} ({state['id']}): {outcome.error}", code="TASK_FAILED")
        return {"id": state["id"], "result": outcome.result}

    def _send(self, context: RunContext) -> str:
        """A repeat finds the same id. One that has failed is passed over, because its result would stand."""
        tasks = self._targets.tasks()
        ids = (str(uuid5(NAMESPACE_OID, f"{context.idempotency_key}-{at}")) for at in count())
        id, outcome = next((id, it) for id in ids if not (it := tasks.outcome(id)) or it.error is None)
        if outcome is None:
            about, seconds = (
                f"tenant {context.tenant['id']}, plan {context.plan.name}",
                context.guard.time_left(),
            )
            key = context.idempotency_key
            tasks.send(TaskCall(id, self.name, self.args, self.kwargs, self.queue, key, about, seconds))
        return id
