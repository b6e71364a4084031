"""The formats of a report."""

from collections.abc import Callable
from typing import NamedTuple

from executor.domain.csv_text import csv_text
from executor.domain.errors import BadInput
from executor.reports.html import as_html
from executor.reports.junit import as_junit
from executor.reports.markdown import as_markdown
from executor.reports.views import ReportView, TenantResultView

_COLUMNS = (
    *("tenant", "result", "status", "detail", "wave", "started_at", "ended_at"),
    *("completed_stages", "skipped_stages", "failure_code", "failure_stage", "failure_message"),
    *("half_changed", "not_undone", "task_id", "plan", "version", "plan_status", "final"),
)


class Format(NamedTuple):
    render: Callable[[ReportView], str]
    extension: str
    media_type: str


def _as_csv(report: ReportView) -> str:
    of_plan = report.plan.name, report.plan.version, report.plan.status, report.final
    return csv_text(_COLUMNS, ((*_cells(tenant), *of_plan) for tenant in report.tenants))


def _cells(tenant: TenantResultView) -> tuple[object, ...]:
    failure = tenant.failure
    return (
        *(tenant.tenant, tenant.result, tenant.status, tenant.detail, tenant.wave),
        *(tenant.started_at, tenant.ended_at),
        *(", ".join(tenant.completed_stages), ", ".join(tenant.skipped_stages)),
        *((failure.code, failure.stage, failure.message) if failure else (None,) * 3),
        *(tenant.half_changed, "\n".join(tenant.not_undone), tenant.task_id),
    )


def _as_json(report: ReportView) -> str:
    return report.model_dump_json(indent=2, ensure_ascii=True) + "\n"


FORMATS = {
    "md": Format(as_markdown, "md", "text/markdown"),
    "html": Format(as_html, "html", "text/html"),
    "csv": Format(_as_csv, "csv", "text/csv"),
    "junit": Format(as_junit, "xml", "application/xml"),
    "json": Format(_as_json, "json", "application/json"),
}


def format_named(name: str) -> Format:
    if found := FORMATS.get(
        {"markdown": "md", "xml": "junit", "htm": "html"}.get(lower := str(name).lower(), lower)
    ):
        return found
    raise BadInput(f"{name!r:.100} is not a format. Give one of {', '.join(FORMATS)}.")
