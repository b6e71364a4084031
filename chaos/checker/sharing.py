"""Checks tenant locks and concurrency limits. A Task counts as at work from its first hit to its last."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from chaos.checker.history import History, Window
from chaos.checker.verdict import Rule, Verdict
from chaos.evidence import Evidence, PlanRecord
from chaos.plans import database_of


@dataclass(frozen=True, order=True)
class _Span:
    start: float
    end: float
    plan: str
    tenant: str


def check_tenants(histories: Mapping[tuple[str, str], History], verdict: Verdict) -> None:
    for spans in _grouped(_spans(histories, lambda window: window.tenure), lambda span: span.tenant).values():
        for span, at_work in _overlaps(spans):
            if rivals := {other.plan for other in at_work} - {span.plan}:
                why = f"plan {span.plan} reached {span.tenant} at {span.start:.3f}, amid plan {min(rivals)}"
                verdict.fail(Rule.TENANT, why)


def check_caps(evidence: Evidence, histories: Mapping[tuple[str, str], History], verdict: Verdict) -> None:
    by_plan = _grouped(_spans(histories, lambda window: window.slot), lambda span: span.plan)
    for plan in evidence.plans:
        spans, cap = by_plan.get(plan.view.id, []), _Cap(plan)
        for span, at_work in _overlaps(spans):
            _judge("max_concurrency", span, len(at_work), cap.at(span), verdict)
        if most := plan.view.max_concurrency_per.get("db"):
            for group in _grouped(spans, lambda span: database_of(span.tenant)).values():
                for span, at_work in _overlaps(group):
                    _judge("max_concurrency_per", span, len(at_work), most, verdict)


def _judge(name: str, span: _Span, at_work: int, most: int, verdict: Verdict) -> None:
    verdict.seen[f"starts that filled {name}"] += at_work == most
    if at_work > most:
        why = f"plan {span.plan} had {at_work} Tasks at work at {span.start:.3f}, and its {name} is {most}"
        verdict.fail(Rule.CAP, why)


class _Cap:
    """Tracks the `max_concurrency` that applies as each Task starts.

    Lowering the limit stops no Task. So a lower limit applies only once more Tasks have started since the
    update than can have held a slot before it.
    """

    def __init__(self, plan: PlanRecord) -> None:
        self._changes = [
            (event.recorded_at.timestamp(), int(cap))
            for event in plan.events
            if not event.tenant and (cap := event.data.get("spec", event.data).get("max_concurrency"))
        ]
        self._binding = self._asked = 0
        self._started_since: set[str] = set()

    def at(self, span: _Span) -> int:
        while self._changes and self._changes[0][0] <= span.start:
            _, self._asked = self._changes.pop(0)
            self._binding, self._started_since = max(self._binding, self._asked), set()
        self._started_since.add(span.tenant)
        if len(self._started_since) > self._binding:
            self._binding = self._asked
        return self._binding


def _spans(histories: Mapping[tuple[str, str], History], part: Callable[[Window], int]) -> Iterator[_Span]:
    for task, history in histories.items():
        times = defaultdict(list)
        for hit, window in history.hits:
            times[part(window)].append(hit.at)
        yield from (_Span(min(moments), max(moments), *task) for moments in times.values())


def _grouped(spans: Iterable[_Span], by: Callable[[_Span], str]) -> dict[str, list[_Span]]:
    groups = defaultdict(list)
    for span in spans:
        groups[by(span)].append(span)
    return groups


def _overlaps(spans: Iterable[_Span]) -> Iterator[tuple[_Span, list[_Span]]]:
    """Yields each span with the spans that are at work as it starts, itself included."""
    at_work: list[_Span] = []
    for span in sorted(spans):
        at_work = [*(other for other in at_work if other.end > span.start), span]
        yield span, at_work
