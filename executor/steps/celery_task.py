"""`celery_task`: call a Celery task of the user's own, and wait for its result."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any, ClassVar, Self
from uuid import NAMESPACE_OID, uuid5

from pydantic import Field, ValidationInfo, field_validator, model_validator

from executor.broker.calls import Recall, TaskCall
from executor.domain import limits
from executor.domain.outcomes import StepError, Wait
from executor.domain.spec import StepSpec
from executor.domain.superseding import Subject, other_subject
from executor.domain.values import Name, as_text, format_duration
from executor.steps.base import Deferred, Preview, UpgradedState
from executor.steps.context import RunContext
from executor.steps.sizes import check_size
from executor.steps.targets import Key, Targets, TargetStep
from executor.templates.render import RenderError, Variables, render

# Celery's own tasks, such as `celery.map`, call whatever task their arguments name.
_RESERVED_PREFIXES = ("executor.", "celery.")
_DEFAULT_QUEUE = "celery"
_FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.1, 5


def check_task_name(name: str, allowed: Sequence[str] | None) -> None:
    if name.startswith(_RESERVED_PREFIXES):
        raise ValueError(f"{name!r} is one of Executor's or Celery's own tasks")
    if allowed is not None and not any(fnmatchcase(name, pattern) for pattern in allowed):
        raise ValueError(f"{name!r} is not among allowed_tasks")


class CeleryTask(TargetStep):  # type: ignore[no-redef]  # mypy gives `__init__` its own `kwargs`.
    public_fields = name_fields = frozenset({"name", "queue"})
    json_fields: ClassVar[Mapping[str, int]] = {"args": 1, "kwargs": 1}

    name: Name
    args: list[Any] = Field(default_factory=list)
    kwargs: dict[str, Any] = Field(default_factory=dict)
    queue: Key = _DEFAULT_QUEUE

    @field_validator("name")
    @classmethod
    def _allowed(cls, name: str | Deferred, info: ValidationInfo) -> str | Deferred:
        if not isinstance(name, Deferred):
            check_task_name(name, info.context and info.context.allowed_tasks)
        return name

    @model_validator(mode="after")
    def _fits_limit(self) -> Self:
        check_size("the JSON of `args` and `kwargs`", limits.VALUE_BYTES, self.args, self.kwargs)
        return self

    @classmethod
    def describe(cls, spec: StepSpec) -> str:
        return f"the Celery task {spec.get('name')}"

    def preview(self) -> list[Preview]:
        return [Preview(f"{self.name} on {self.queue}", as_text({"args": self.args, "kwargs": self.kwargs}))]

    @classmethod
    def acts_late(cls, spec: StepSpec) -> bool:
        """The message is sent by a commit and watched from then on, so losing a worker leaves no doubt."""
        return False

    @classmethod
    def subjects(cls, fields: Mapping[str, Any]) -> list[Subject]:
        return [other_subject("task", as_text(fields["name"]))]

    @classmethod
    def recall(cls, fields: Mapping[str, Any], context: RunContext, resources: Targets) -> Recall:
        return resources.tasks().recall(context.state["ids"][-1], context.state["queue"])

    @classmethod
    def why_never_started(cls, fields: Mapping[str, Any], timeout: float, resources: Targets) -> str:
        name, queue = fields["name"], fields.get("queue", _DEFAULT_QUEUE)
        return (
            f"No worker took {name} from the queue {queue} within {format_duration(timeout)}. "
            f"Is one running on {resources.broker_address}?"
        )

    @classmethod
    def upgrade_state(
        cls, spec: StepSpec, state: Mapping[str, Any], variables: Variables
    ) -> UpgradedState | None:
        """Adds the queue, which format 1 did not store and which `recall` needs."""
        if "ids" not in state or "queue" in state:
            return None
        queue = _DEFAULT_QUEUE
        with suppress(RenderError):
            queue = render(spec.get("queue", queue), variables)
        return UpgradedState({**state, "queue": queue}, watched=state["ids"][-1])

    def run(self, context: RunContext) -> dict[str, Any] | Wait:
        state, tasks = context.state, self._targets.tasks()
        if "ids" not in state:
            # If the task succeeded before a `retry` of the stage, it is not called again.
            for id in self._earlier_ids(context):
                if (outcome := tasks.outcome(id)) and outcome.error is None:
                    context.guard.settle(id)
                    return {"id": id, "result": outcome.result}
            self._send(context)
        id = state["ids"][-1]
        if outcome := tasks.outcome(id):
            if not outcome.revoked:
                context.guard.settle(id)
            if outcome.error is not None:
                raise StepError(f"{self.name} ({id}): {outcome.error}", code="TASK_FAILED")
            return {"id": id, "result": outcome.result}
        state["pause"] = min(state.get("pause", _FIRST_POLL_SECONDS) * 1.5, _LONGEST_POLL_SECONDS)
        return Wait(state["pause"], f"a result of the Celery task {self.name} from the queue {self.queue}")

    def _earlier_ids(self, context: RunContext) -> list[str]:
        records = context.guard.earlier_tries().own
        return [record["id"] for record in records if record["key"] == context.idempotency_key]

    def _send(self, context: RunContext) -> None:
        key, guard = context.idempotency_key, context.guard
        # Each run of the stage needs a new id. Workers revoke the id of an expired message, and the result of
        # a failed task stays stored under its id.
        id = str(uuid5(NAMESPACE_OID, f"{key}-{guard.stage_run}"))
        about = f"tenant {context.tenant['id']}, plan {context.plan.name}"
        call = TaskCall(
            id,
            self.name,
            self.args,
            self.kwargs,
            self.queue,
            key,
            about,
            guard.time_left(),
            guard.trace,
        )
        message = self._targets.tasks().message(call)
        context.state.update(ids=[id], queue=self.queue)
        guard.dispatch(message, id, {"key": key, "id": id})
