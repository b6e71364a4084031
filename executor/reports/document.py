"""Lays a report out for people to read. Markdown and HTML show the same blocks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import yaml

from executor.domain.states import TaskStatus
from executor.domain.view import counted
from executor.reports.views import ActionView, ReportView, TenantResult
from executor.status.gate_views import GateView
from executor.status.plan_state import explain

# A ticket has no room for 100,000 tenants. What is left out is counted, and the CSV has all of it.
_ROWS, _NAMES = 200, 100


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Paragraph:
    # It begins with Executor's own words, so that a user's text cannot start a list or a heading.
    text: str
    is_warning: bool = False


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Code:
    yaml: str


Block = Heading | Paragraph | Table | Code


def title_of(report: ReportView) -> str:
    return f"Report on {report.plan.name}, version {report.plan.version}"


def blocks_of(report: ReportView) -> Iterator[Block]:
    yield Heading(title_of(report), 1)
    yield from _summary(report)
    sections = {
        "What was not undone": _not_undone(report),
        "Failures by cause": _failures(report),
        "History": _history(report),
        "Waves" if report.plan.waves else "Times": _waves(report),
        "Gates": _gates(report),
        "Hooks": _hooks(report),
        "Tenants": _tenants(report),
        "The plan as submitted": _definition(report),
    }
    for heading, section in sections.items():
        if blocks := list(section):
            yield Heading(heading)
            yield from blocks


def results_in_words(results: Mapping[TenantResult, int]) -> str:
    return ", ".join(f"{number:,} {result.words}" for result, number in results.items())


def _summary(report: ReportView) -> Iterator[Block]:
    plan = report.plan
    if not report.final:
        waiting = f" It waits for {plan.waiting_for}." if plan.waiting_for else ""
        yield Paragraph(f"This plan has not ended, so this report is not final.{waiting}", is_warning=True)
    if plan.partial:
        yield Paragraph("This report covers only the tenants within your token's limits.", is_warning=True)
    if explanation := explain(plan):
        yield Paragraph(explanation, is_warning=True)
    status = (
        plan.status
        if plan.state.upper() == plan.status.replace("_", " ")
        else f"{plan.status} ({plan.state})"
    )
    facts = {
        "Status": status,
        "Stopped because": plan.stopped_by or plan.over_budget,
        "Tenants": f"{plan.total:,} in all: {results_in_words(report.results)}",
        "Submitter": plan.submitter,
        "Submitted": _time(plan.created_at),
        "Ended": _time(plan.ended_at),
        "Report made": _time(report.made_at),
    }
    yield Table(("Plan", plan.id), [(name, value) for name, value in facts.items() if value])
    yield Paragraph("All times are in UTC.")


def _not_undone(report: ReportView) -> Iterator[Block]:
    left = defaultdict[str, list[str]](list)
    for tenant in report.tenants:
        effects = list(tenant.not_undone)
        if tenant.result is TenantResult.ROLLBACK_FAILED:
            effects.append("The rollback failed, so some or all of the change remains")
        elif tenant.half_changed:
            effects.append("The change stopped part of the way, and has not been rolled back")
        for effect in dict.fromkeys(effects):
            left[effect].append(tenant.tenant)
    rows = [(effect, f"{len(names):,}", _names(names)) for effect, names in left.items()]
    for hook in report.plan.hooks:
        failed = ["Its rollback failed"] if hook.status is TaskStatus.ROLLBACK_FAILED else []
        rows[:0] = [(effect, "", f"(the {hook.name} hook)") for effect in [*hook.not_undone, *failed]]
    yield from _table(("What remains", "Count", "Tenants"), rows)
    if not rows and report.final and TenantResult.ROLLED_BACK in report.results:
        yield Paragraph("The rollback left nothing behind in the tenants that it undid.")
    if beyond := report.plan.beyond_undo:
        yield from _table(("What a rollback of this plan cannot take back",), [(step,) for step in beyond])


def _failures(report: ReportView) -> Iterator[Block]:
    causes = defaultdict[tuple[str, str, TenantResult], list[str]](list)
    examples: dict[tuple[str, str, TenantResult], str] = {}
    for tenant in report.tenants:
        for failure in filter(None, (tenant.original_failure, tenant.failure)):
            cause = failure.code, failure.stage, tenant.result
            causes[cause].append(tenant.tenant)
            examples.setdefault(cause, failure.message)
    rows = [
        (code, stage, examples[code, stage, result], result.words, f"{len(names):,}", _names(names))
        for (code, stage, result), names in sorted(causes.items(), key=lambda cause: -len(cause[1]))
    ]
    yield from _table(("Code", "Stage", "First message", "Now", "Count", "Tenants"), rows)


def _history(report: ReportView) -> Iterator[Block]:
    rows = [(_time(done.at), done.by, _what(done), done.reason or "") for done in report.actions]
    yield Table(("When", "Who", "What", "Why"), rows)


def _what(action: ActionView) -> str:
    if not action.count:
        return action.text
    more = action.count - len(action.tenants)
    return f"{action.text}: {', '.join(action.tenants)}" + (f" and {more:,} more" if more else "")


def _waves(report: ReportView) -> Iterator[Block]:
    rows = [
        (
            wave.name or "all",
            *map(_time, (wave.opened_at, wave.started_at, wave.ended_at, wave.undone_at)),
            results_in_words(wave.results),
        )
        for wave in report.waves
    ]
    yield Table(("Wave", "Opened", "First started", "Last ended", "Last undone", "Tenants"), rows)


def _gates(report: ReportView) -> Iterator[Block]:
    rows = [
        (gate.wave or "all", gate.name, _bounds(gate), _time(gate.looked_at), gate.status, _finding(gate))
        for gate in report.gates
    ]
    yield from _table(("Wave", "Gate", "Bounds", "Last look", "Status", "Finding"), rows)


def _bounds(gate: GateView) -> str:
    bounds = {"min": gate.min, "max": gate.max, "margin": gate.margin}
    return ", ".join(f"{name} {bound}" for name, bound in bounds.items() if bound is not None)


def _finding(gate: GateView) -> str:
    value = "" if gate.value is None else f"worst value {gate.value:g}"
    return "; ".join(filter(None, (value, gate.detail)))


def _hooks(report: ReportView) -> Iterator[Block]:
    rows = [
        (
            hook.name,
            hook.status if hook.task_id else "not run",
            _time(hook.updated_at),
            str(hook.failure or ""),
        )
        for hook in report.plan.hooks
    ]
    yield from _table(("Hook", "Status", "Since", "Failure"), rows)


def _tenants(report: ReportView) -> Iterator[Block]:
    groups = defaultdict[tuple[TenantResult, str], list[str]](list)
    for tenant in report.tenants:
        groups[tenant.result, tenant.detail].append(tenant.tenant)
    order = list(TenantResult)
    rows = [
        (result.words, detail, f"{len(names):,}", _names(names))
        for (result, detail), names in sorted(groups.items(), key=lambda group: order.index(group[0][0]))
    ]
    yield from _table(("Result", "Why", "Count", "Tenants"), rows)


def _definition(report: ReportView) -> Iterator[Block]:
    if report.definition is not None:
        yield Code(
            yaml.dump(report.definition, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
        )


class _Dumper(yaml.SafeDumper):
    """Writes text of several lines, such as SQL, as a block."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterable[Block]:
    if rows:
        yield Table(header, rows[:_ROWS])
    if more := len(rows[_ROWS:]):
        yield Paragraph(
            f"This leaves out {counted(more, 'row')}. The CSV and JSON reports have every tenant."
        )


def _names(names: Sequence[str]) -> str:
    more = len(names) - _NAMES
    return ", ".join(names[:_NAMES]) + (f" and {more:,} more, which the CSV report lists" if more > 0 else "")


def _time(time: datetime | None) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S}" if time else ""
