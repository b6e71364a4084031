"""Roll a change across thousands of tenants, safely. Only the names below are public."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from executor.access.audit import AuditEntryView
    from executor.access.tokens import NewTokenView, TokenView
    from executor.access.verify import AuditView
    from executor.client import Client
    from executor.doctor.checks import Finding
    from executor.domain.errors import (
        BadInput,
        ExecutorError,
        InvalidPlan,
        InvalidSchedule,
        NotFound,
        Overloaded,
        Refused,
        Unreachable,
    )
    from executor.domain.outcomes import StepError, Wait
    from executor.domain.spec import PlanSpec
    from executor.domain.states import ExecutionStatus, PlanStatus, ScheduleStatus, TaskStatus
    from executor.engine.wait import WaitTimeout
    from executor.events.subscription import Subscription
    from executor.events.views import DeadEventView, EventView, SubscriptionView
    from executor.planfile.views import DiffView, ValidationView
    from executor.replay.views import ArchiveView, ReplayView
    from executor.schedules.views import ExecutionView, ScheduleStatsView, ScheduleView
    from executor.status.views import DeadLetterView, PlanView, TaskView, TenantView
    from executor.steps.custom.public import Step, StepContext
    from executor.steps.custom.registry import step

__all__ = [
    "ArchiveView",
    "AuditEntryView",
    "AuditView",
    "BadInput",
    "Client",
    "DeadEventView",
    "DeadLetterView",
    "DiffView",
    "EventView",
    "ExecutionStatus",
    "ExecutionView",
    "ExecutorError",
    "Finding",
    "InvalidPlan",
    "InvalidSchedule",
    "NewTokenView",
    "NotFound",
    "Overloaded",
    "PlanSpec",
    "PlanStatus",
    "PlanView",
    "Refused",
    "ReplayView",
    "ScheduleStatsView",
    "ScheduleStatus",
    "ScheduleView",
    "Step",
    "StepContext",
    "StepError",
    "Subscription",
    "SubscriptionView",
    "TaskStatus",
    "TaskView",
    "TenantView",
    "TokenView",
    "Unreachable",
    "ValidationView",
    "Wait",
    "WaitTimeout",
    "step",
]

_HOMES = (
    "domain.errors",
    "domain.spec",
    "domain.states",
    "domain.outcomes",
    "status.views",
    "engine.wait",
    "schedules.views",
    "events.views",
    "planfile.views",
    "replay.views",
    "events.subscription",
    "access.audit",
    "access.tokens",
    "access.verify",
    "steps.custom.public",
    "steps.custom.registry",
    "doctor.checks",
    "client",
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """At first use, so that `executor.ack` and `executor.renewal` load no Celery."""
        for home in _HOMES if name in __all__ else ():
            if found := getattr(import_module(f"executor.{home}"), name, None):
                return found
        raise AttributeError(f"module 'executor' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
