"""Roll a change across thousands of tenants, safely. Only the names below are public."""

from executor.application.views import EventView, PlanView, TaskView, TenantView
from executor.application.wait import WaitTimeout
from executor.client import Client
from executor.domain.errors import BadInput, ExecutorError, InvalidPlan, NotFound, Refused, Unreachable
from executor.domain.spec import PlanSpec
from executor.domain.states import PlanStatus, TaskStatus

__all__ = [
    "BadInput",
    "Client",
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
