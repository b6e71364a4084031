"""`celery_task`: call a Celery task of the user's own, and wait for its result."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from pydantic import Field, ValidationInfo, field_validator

from executor.application.records.calls import TaskCall
from executor.application.step.base import Deferred, Preview
from executor.application.step.context import RunContext
from executor.application.step.outcomes import StepError, Wait
from executor.domain.spec import StepSpec
from executor.domain.values import Name, as_text
from executor.steps.targets import Key, TargetStep

# Celery's own tasks, such as `celery.map`, call whatever task their arguments name.
_NEVER = ("executor.", "celery.")
_FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.1, 5


def check_task_name(name: str, allowed: Sequence[str] | None) -> None:
    if name.startswith(_NEVER):
        raise ValueError(f"{name!r} is one of Executor's or Celery's own tasks")
    if allowed is not None and not any(fnmatchcase(name, pattern) for pattern in allowed):
        raise ValueError(f"{name!r} is not among allowed_tasks")


class CeleryTask(TargetStep):  # type: ignore[no-redef]  # mypy gives `__init__` its own `kwargs`.
    public_fields = frozenset({"name", "queue"})

    name: Name
    args: list[Any] = Field(default_factory=list)
    kwargs: dict[str, Any] = Field(default_factory=dict)
    queue: Key = "celery"

    @field_validator("name")
    @classmethod
    def _allowed(cls, name: str | Deferred, info: ValidationInfo) -> str | Deferred:
        if not isinstance(name, Deferred):
            check_task_name(name, info.context and info.context.allowed_tasks)
        return name

    @classmethod
    def describe(cls, spec: StepSpec) -> str:
        return f"the Celery task {spec.get('name')}"

    def preview(self) -> list[Preview]:
        return [Preview(f"{self.name} on {self.queue}", as_text({"args": self.args, "kwargs": self.kwargs}))]

    def run(self, context: RunContext) -> dict[str, Any] | Wait:
        state, tasks = context.state, self._targets.tasks()
        ids = state.get("ids") or self._note_call(context)
        outcomes = {id: tasks.outcome(id) for id in ids}
        for id, outcome in outcomes.items():
            if outcome and outcome.error is None:
                return {"id": id, "result": outcome.result}
        if outcome := outcomes[ids[-1]]:
            raise StepError(f"{self.name} ({ids[-1]}): {outcome.error}", code="TASK_FAILED")
        if "ids" not in state:
            about = f"tenant {context.tenant['id']}, plan {context.plan.name}"
            key, seconds = context.idempotency_key, context.guard.time_left()
            call = ids[-1], self.name, self.args, self.kwargs, self.queue
            tasks.send(TaskCall(*call, key, about, seconds, context.guard.traceparent))
            state["ids"] = ids
        state["pause"] = min(state.get("pause", _FIRST_POLL_SECONDS) * 1.5, _LONGEST_POLL_SECONDS)
        return Wait(state["pause"], f"a result of the Celery task {self.name} from the queue {self.queue}")

    def _note_call(self, context: RunContext) -> list[str]:
        """The ids of earlier runs, whose success counts too, and this run's.

        It needs its own: a worker revokes an expired message's id, and a failure's result stands.
        """
        key, guard = context.idempotency_key, context.guard
        id = str(uuid5(NAMESPACE_OID, f"{key}-{guard.stage_run}"))
        ids = [record["id"] for record in guard.earlier_tries().own if record["key"] == key]
        if id not in ids:
            guard.journal({"key": key, "id": id})
            ids.append(id)
        return ids
