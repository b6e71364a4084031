"""Writes a report as JUnit XML: a suite for each wave, with a case for each tenant, and one for the plan.

Only a completed tenant passes. A build stays green if its cases are skipped, so the plan's own case fails
unless the plan has completed.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from executor.domain.gates.look import GateStatus
from executor.domain.states import PlanStatus, TaskStatus
from executor.domain.text import plain
from executor.reports.document import results_in_words
from executor.reports.views import ReportView, TenantResult, TenantResultView

_NOT_IN_XML = re.compile("[\ufffe\uffff]")
_FAILURES = (TenantResult.PARTLY_UNDONE, TenantResult.CANCELLED_PART_WAY)


class _Case(NamedTuple):
    name: str
    # `failure`, `error` or `skipped`. It is None for a case that has passed.
    verdict: str | None
    type: str
    message: str
    seconds: float = 0


def as_junit(report: ReportView) -> str:
    plan, by_wave = report.plan, defaultdict[str | None, list[_Case]](list)
    for tenant in report.tenants:
        by_wave[tenant.wave].append(_tenant_case(tenant))
    suites = {f"{plan.name}.plan": list(_plan_cases(report))}
    for wave, cases in by_wave.items():
        suites[f"{plan.name}.tenants" + (f".{wave}" if wave else "")] = cases
    totals = _totals(case for cases in suites.values() for case in cases)
    root = Element("testsuites", {"name": _text(f"{plan.name} {plan.version}"), **totals})
    for name, cases in suites.items():
        timestamp = f"{plan.created_at:%Y-%m-%dT%H:%M:%S}"
        suite = SubElement(root, "testsuite", {"name": _text(name), **_totals(cases)}, timestamp=timestamp)
        suite.extend(_element(_text(name), case) for case in cases)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'


def _plan_cases(report: ReportView) -> Iterator[_Case]:
    plan, results = report.plan, results_in_words(report.results)
    if report.final:
        verdict = None if plan.status is PlanStatus.COMPLETED else "failure"
        why = f" ({reason})" if (reason := plan.stopped_by or plan.over_budget) else ""
        yield _Case("the plan completes", verdict, plan.status, f"{plan.state}{why}: {results}")
    else:
        yield _Case("the plan completes", "error", plan.status, f"The plan has not ended: {results}")
    for hook in plan.hooks:
        verdict = "failure" if hook.failure or hook.not_undone else "skipped"
        message = "\n".join(
            [str(hook.failure or (hook.status if hook.task_id else "not run")), *hook.not_undone]
        )
        has_passed = hook.status is TaskStatus.COMPLETED and not hook.not_undone
        yield _Case(f"hook {hook.name}", None if has_passed else verdict, hook.status, message)
    for gate in report.gates:
        verdict = {GateStatus.PASSING: None, GateStatus.FAILED: "failure"}.get(gate.status, "skipped")
        name = f"gate {gate.name}" + (f" in wave {gate.wave}" if gate.wave else "")
        yield _Case(name, verdict, gate.status, f"{gate.status}: {gate.detail}")


def _tenant_case(tenant: TenantResultView) -> _Case:
    verdict: str | None = "skipped"
    if tenant.result is TenantResult.COMPLETED:
        verdict = None
    elif tenant.result in _FAILURES or (tenant.failure and tenant.result is not TenantResult.FIXED_BY_HAND):
        verdict = "failure"
    said = [tenant.result.words, tenant.detail, str(tenant.failure or "")]
    lines = [": ".join(filter(None, said)), *(f"Not undone: {effect}" for effect in tenant.not_undone)]
    start, end = tenant.started_at, tenant.ended_at
    seconds = (end - start).total_seconds() if start and end else 0
    type = tenant.failure.code if tenant.failure else tenant.result
    return _Case(tenant.tenant, verdict, type, "\n".join(lines), seconds)


def _element(suite: str, case: _Case) -> Element:
    element = Element("testcase", classname=suite, name=_text(case.name), time=f"{case.seconds:.3f}")
    if case.verdict:
        message = _text(case.message)
        verdict = SubElement(element, case.verdict, message=message.partition("\n")[0])
        if case.verdict != "skipped":
            verdict.set("type", _text(case.type))
            verdict.text = message
    return element


def _totals(cases: Iterable[_Case]) -> dict[str, str]:
    counts = Counter(case.verdict for case in cases)
    totals = {"tests": counts.total(), "failures": counts["failure"], "errors": counts["error"]}
    return {name: str(number) for name, number in {**totals, "skipped": counts["skipped"]}.items()}


def _text(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", plain(text))
