"""Roll a change across thousands of tenants, safely. Only the names below are public."""

from executor.application.looking.views import (
    DeadLetterView,
    DiffView,
    EventView,
    PlanView,
    TaskView,
    TenantView,
)
from executor.application.looking.wait import WaitTimeout
from executor.client import Client
from executor.domain.errors import BadInput, ExecutorError, InvalidPlan, NotFound, Refused, Unreachable
from executor.domain.spec import PlanSpec
from executor.domain.states import PlanStatus, TaskStatus

__all__ = [
    "BadInput",
    "Client",
    "DeadLetterView",
    "DiffView",
    "EventView",
    "ExecutorError",
    "InvalidPlan",
    "NotFound",
    "PlanSpec",
    "PlanStatus",
    "PlanView",
    "Refused",
    "TaskStatus",
    "TaskView",
    "TenantView",
    "Unreachable",
    "WaitTimeout",
]
