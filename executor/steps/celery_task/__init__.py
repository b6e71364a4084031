"""`celery_task`: call a Celery task of the user's own, and wait for its result.

This file has the step's fields. `run.py` sends and follows a task on Executor's own Redis, and `app_run.py`
one of a named app.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from executor.broker.apps.errors import AppError
from executor.broker.calls import Recall
from executor.broker.wording import never_taken
from executor.domain import limits
from executor.domain.model import invalid_fields
from executor.domain.outcomes import Wait
from executor.domain.spec import StepSpec
from executor.domain.superseding import Subject, other_subject
from executor.domain.values import Name, as_text
from executor.steps.base import Deferred, Preview, UpgradedState
from executor.steps.celery_task.app_run import AppRun, recall_from_app
from executor.steps.celery_task.run import DEFAULT_QUEUE, Call, SharedRun
from executor.steps.context import RunContext
from executor.steps.sizes import check_size
from executor.steps.targets import Key, Targets, TargetStep, known
from executor.templates.render import RenderError, Variables, render

# Celery's own tasks, such as `celery.map`, call whatever task their arguments name.
_RESERVED_PREFIXES = ("executor.", "celery.")


def check_task_name(name: str, allowed: Sequence[str] | None) -> None:
    if name.startswith(_RESERVED_PREFIXES):
        raise ValueError(f"{name!r} is one of Executor's or Celery's own tasks")
    if allowed is not None and not any(fnmatchcase(name, pattern) for pattern in allowed):
        raise ValueError(f"{name!r} is not among allowed_tasks")


class CeleryTask(TargetStep):  # type: ignore[no-redef]  # mypy gives `__init__` its own `kwargs`.
    public_fields = name_fields = frozenset({"name", "queue", "app"})
    setting_fields: ClassVar[Mapping[str, str]] = {"app": "app"}
    while_unseen = "a worker to report on {}, or its message to expire"
    json_fields: ClassVar[Mapping[str, int]] = {"args": 1, "kwargs": 1}

    name: Name
    args: list[Any] = Field(default_factory=list)
    kwargs: dict[str, Any] = Field(default_factory=dict)
    # The default is `celery`, or with `app` the queue to which that app routes the task.
    queue: Key | None = None
    app: Annotated[Name, known("app")] | None = None
    wait: bool = True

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

    @model_validator(mode="after")
    def _has_a_result(self, info: ValidationInfo) -> Self:
        if not (self.wait is True and isinstance(self.app, str) and info.context):
            return self
        if why := info.context.app_lacks_results(self.app):
            advice = "give it a Redis or a database as its `backend`, or set `wait: false`"
            raise invalid_fields([(("app",), f"the app '{self.app}' {why}; {advice}")])
        return self

    @classmethod
    def describe(cls, spec: StepSpec) -> str:
        return f"the Celery task {spec.get('name')}"

    def preview(self) -> list[Preview]:
        if self.app:
            target = f"{self.name}{f' on {self.queue}' if self.queue else ''} (app {self.app})"
        else:
            target = f"{self.name} on {self.queue or DEFAULT_QUEUE}"
        return [Preview(target, as_text({"args": self.args, "kwargs": self.kwargs}))]

    @classmethod
    def acts_late(cls, spec: StepSpec) -> bool:
        """A message is watched from before it is sent, so losing a worker leaves no doubt unrecorded."""
        return False

    @classmethod
    def subjects(cls, fields: Mapping[str, Any]) -> list[Subject]:
        kind = f"task of {as_text(app)}" if (app := fields.get("app")) else "task"
        return [other_subject(kind, as_text(fields["name"]))]

    @classmethod
    def recall(cls, fields: Mapping[str, Any], context: RunContext, resources: Targets) -> Recall:
        if "app" in context.state:
            return recall_from_app(context, resources)
        return resources.tasks().recall(context.state["ids"][-1], context.state["queue"])

    @classmethod
    def why_never_started(cls, fields: Mapping[str, Any], timeout: float, resources: Targets) -> str | None:
        name, queue = fields["name"], fields.get("queue")
        if not fields.get("app"):
            return never_taken(name, queue or DEFAULT_QUEUE, resources.broker_address, timeout, has_app=False)
        with suppress(AppError):
            app = resources.tasks().app(fields["app"])
            queue = app.queue_for(name, fields.get("args", []), fields.get("kwargs", {}), queue)
            return never_taken(name, queue, app.address, timeout, has_app=True)
        return None

    @classmethod
    def upgrade_state(
        cls, spec: StepSpec, state: Mapping[str, Any], variables: Variables
    ) -> UpgradedState | None:
        """Adds the queue, which format 1 did not store and which `recall` needs."""
        if "ids" not in state or "queue" in state:
            return None
        queue = DEFAULT_QUEUE
        with suppress(RenderError):
            queue = render(spec.get("queue", queue), variables)
        return UpgradedState({**state, "queue": queue}, watched=state["ids"][-1])

    def run(self, context: RunContext) -> dict[str, Any] | Wait:
        call = Call(self.name, self.args, self.kwargs, self.queue, self.wait)
        if self.app:
            return AppRun(call, context, self._targets, self.app).run()
        return SharedRun(call, context, self._targets).run()
