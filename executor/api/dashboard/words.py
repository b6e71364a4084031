"""The templates' filters, which format statuses, numbers and times."""

import re
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

from markupsafe import Markup, escape

from executor.domain.gates.look import shown
from executor.domain.text import abridged
from executor.domain.values import as_text, format_duration
from executor.domain.view import counted
from executor.ledger.blockers import BlockerKind
from executor.status.counts import count_words
from executor.status.logs import heading_of
from executor.status.plan_state import (
    count_dead_letters,
    count_unstarted,
    explain,
    is_failure,
    is_left_to_a_person,
)
from executor.status.views import BlockerView, HookView, PlanState, PlanView, TaskView

# Each kind has a shape and a colour in style.css.
_KINDS = {
    "waiting": ("CREATED", "PENDING", "READY", "QUEUED", "NOT_BEGUN", "closed", "waiting", "to come"),
    "running": ("VALIDATING", "RUNNING", "RESUMING", "RETRYING", "open", "baking"),
    "paused": ("PAUSED", "APPROVAL", "GATE", "awaits approval", "no_data", "inconclusive", "in force"),
    "done": ("COMPLETED", "SUCCESS", "ACTIVE", "ended", "passing"),
    "partial": ("PARTIAL_FAILED", "PARTLY_FAILED", "NOT_UNDONE", "PARTLY_UNDONE"),
    "failed": ("FAILED", "VALIDATION_FAILED", "TIMEOUT", "STOPPED", "failed"),
    "cancelled": (
        "CANCELLED",
        "CANCELLING",
        "PARTLY_CANCELLED",
        "SKIPPED",
        "SUPERSEDED",
        "INTERRUPTED",
        "stopped",
    ),
    "undoing": ("ROLLING_BACK",),
    "undone": ("ROLLED_BACK", "PARTLY_ROLLED_BACK"),
    "stuck": ("ROLLBACK_FAILED",),
}
_KIND_OF = {status: kind for kind, statuses in _KINDS.items() for status in statuses}
_LABELS = {
    **{state.name: state.capitalize() for state in PlanState},
    "PARTIAL_FAILED": "Partly failed",
    "PARTLY_UNDONE": "Rolled back, but effects remain",
}
# The blockers that one click on the plan's page ends.
_DECISIONS = (BlockerKind.NOT_STARTED, BlockerKind.PAUSED, BlockerKind.APPROVAL)
_BY_ANOTHER_PLAN = (BlockerKind.REQUIRES, BlockerKind.TENANT_LOCK)
_PLAN_ID = re.compile(r"\b[0-9a-f]{16}\b")
_CODE = re.compile(r"(?<!`)`([^`\n]+)`(?!`)")


def kind(status: str) -> str:
    return _KIND_OF[status]


def label(status: str) -> str:
    return _LABELS.get(status) or status.replace("_", " ").capitalize()


def shown_as(
    status: str, *, skipped: object = False, superseded: object = False, not_undone: object = False
) -> str:
    """Returns the status, or a more exact one where it would claim too much, such as PARTLY_UNDONE."""
    if status == "ROLLED_BACK" and not_undone:
        return "PARTLY_UNDONE"
    if skipped:
        return "SKIPPED"
    return "SUPERSEDED" if superseded else status


def shown_status_of(view: PlanView | HookView | TaskView) -> str:
    if isinstance(view, PlanView):
        return shown_as(view.state.name, not_undone=view.leaves_effects)
    if isinstance(view, HookView):
        return "NOT_BEGUN" if view.task_id is None else shown_as(view.status, not_undone=view.not_undone)
    return shown_as(
        view.status, skipped=view.skipped, superseded=view.superseded_by, not_undone=view.not_undone
    )


def blocker_texts(plan: PlanView) -> list[str]:
    """Returns what a plan waits for, except what its page shows separately."""
    shown_separately = (
        BlockerKind.WAVE,
        BlockerKind.FAILURE_BUDGET,
        *(_DECISIONS if plan.needs_person else ()),
    )
    return [blocker.text for blocker in plan.blockers if blocker.kind not in shown_separately]


def prose(text: str) -> Markup:
    """Escapes the text, and shows what stands between backticks as code."""
    return Markup(_CODE.sub(r"<code>\1</code>", str(escape(text))))


def plan_ids_in(blockers: Iterable[BlockerView]) -> list[str]:
    """Returns the ids of the other plans that the blockers name, in order."""
    texts = (blocker.text for blocker in blockers if blocker.kind in _BY_ANOTHER_PLAN)
    return list(dict.fromkeys(id for text in texts for id in _PLAN_ID.findall(text)))


def with_links(text: str, links: Mapping[str, str]) -> Markup:
    """Shows the text as `prose` does. Each plan's id that has an address in `links` becomes a link."""

    def link(id: re.Match[str]) -> str:
        return Markup('<a href="{}">{}</a>').format(links[id[0]], id[0]) if id[0] in links else id[0]

    return Markup(_PLAN_ID.sub(link, str(prose(text))))


def _time(at: datetime, text: str) -> Markup:
    return Markup('<time datetime="{}" title="{}">{}</time>').format(
        at.isoformat(), f"{at:%Y-%m-%d %H:%M:%S} UTC", text
    )


def _relative(at: datetime) -> Markup:
    seconds = (at - datetime.now(UTC)).total_seconds()
    units = {"day": 86_400, "hour": 3600, "minute": 60}
    rough = next(
        (
            counted(int(abs(seconds) // length), name)
            for name, length in units.items()
            if abs(seconds) >= length
        ),
        None,
    )
    if seconds > 1:
        return _time(at, f"in {rough or 'under a minute'}")
    return _time(at, f"{rough} ago" if rough else "just now")


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f}ms" if seconds < 1 else format_duration(round(seconds, 1))


FILTERS: dict[str, Callable[..., Any]] = {
    "kind": kind,
    "label": label,
    "shown_status": shown_status_of,
    "count_words": lambda view: list(count_words(view)),
    "blocker_texts": blocker_texts,
    "decision_texts": lambda plan: [blocker.text for blocker in plan.blockers if blocker.kind in _DECISIONS],
    "left_to_a_person": is_left_to_a_person,
    "explained": explain,
    "dead_letters": count_dead_letters,
    "unstarted": count_unstarted,
    "failures": lambda plan: [cause for cause in plan.failures if is_failure(cause)],
    "cancellations": lambda plan: [cause for cause in plan.failures if not is_failure(cause)],
    "prose": prose,
    "with_links": with_links,
    "counted": counted,
    "number": "{:,}".format,
    # Rounded down, so that 100% means all.
    "percent": lambda share: "\N{EN DASH}" if share is None else f"{int(share * 1000) / 10:g}%",
    "duration": duration,
    "relative": _relative,
    "clock": lambda at: _time(at, f"{at:%H:%M:%S}"),
    "moment": lambda at: _time(at, f"{at.day} {at:%b %Y, %H:%M:%S} UTC"),
    "reading": lambda value: "no value" if value is None else shown(value),
    "text": as_text,
    "abridged": abridged,
    "log_heading": heading_of,
}
