"""Executor rolls a change across thousands of tenants. Only the names in `__all__` are public."""

import ast
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from executor.access.audit import AuditEntryView
    from executor.access.tokens import NewTokenView, TokenView
    from executor.access.verify import AuditView
    from executor.client import Client
    from executor.client.aio import AsyncClient
    from executor.client.aio.subscription import AsyncSubscription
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
    from executor.planfile.selectors import NothingBehind
    from executor.planfile.views import DiffView, NothingBehindView, SelectionView, ValidationView
    from executor.replay.views import ArchiveView, ReplayView
    from executor.reports.views import ReportView
    from executor.schedules.views import ExecutionView, ScheduleStatsView, ScheduleView
    from executor.status.consequences import Consequences
    from executor.status.gate_views import GateHistoryView, GateView
    from executor.status.tenant_history import TenantHistoryView
    from executor.status.views import DeadLetterView, LogEntryView, OutputView, PlanView, TaskView, TenantView
    from executor.steps.custom.public import Step, StepContext
    from executor.steps.custom.registry import step
    from executor.verify.views import VerificationView, VerifiedTenantView, VerifyResult
    from executor.versions.record import VersionState
    from executor.versions.views import ForgottenView, RecordedView, SpreadView, VersionCountView, VersionView
    from executor.windows.views import FreezeView

__all__ = [
    "ArchiveView",
    "AsyncClient",
    "AsyncSubscription",
    "AuditEntryView",
    "AuditView",
    "BadInput",
    "Client",
    "Consequences",
    "DeadEventView",
    "DeadLetterView",
    "DiffView",
    "EventView",
    "ExecutionStatus",
    "ExecutionView",
    "ExecutorError",
    "Finding",
    "ForgottenView",
    "FreezeView",
    "GateHistoryView",
    "GateView",
    "InvalidPlan",
    "InvalidSchedule",
    "LogEntryView",
    "NewTokenView",
    "NotFound",
    "NothingBehind",
    "NothingBehindView",
    "OutputView",
    "Overloaded",
    "PlanSpec",
    "PlanStatus",
    "PlanView",
    "RecordedView",
    "Refused",
    "ReplayView",
    "ReportView",
    "ScheduleStatsView",
    "ScheduleStatus",
    "ScheduleView",
    "SelectionView",
    "SpreadView",
    "Step",
    "StepContext",
    "StepError",
    "Subscription",
    "SubscriptionView",
    "TaskStatus",
    "TaskView",
    "TenantHistoryView",
    "TenantView",
    "TokenView",
    "Unreachable",
    "ValidationView",
    "VerificationView",
    "VerifiedTenantView",
    "VerifyResult",
    "VersionCountView",
    "VersionState",
    "VersionView",
    "Wait",
    "WaitTimeout",
    "step",
]


@cache
def _modules_by_name() -> dict[str, str]:
    """Reads the imports at the top of this file, so that there is no second list of modules to keep right."""
    nodes = ast.walk(ast.parse(Path(__file__).read_bytes()))
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom)]
    return {alias.name: str(node.module) for node in imports for alias in node.names}


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Imports a public name at its first use, so `executor.ack` and `executor.renewal` load no Celery."""
        if name not in __all__:
            raise AttributeError(f"module 'executor' has no attribute {name!r}")
        return getattr(import_module(_modules_by_name()[name]), name)

    def __dir__() -> list[str]:
        return __all__
