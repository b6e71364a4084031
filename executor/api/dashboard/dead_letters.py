"""The page of dead letters, grouped by cause, and the confirmations that redrive or drop them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

from fastapi import Request, Response

from executor.access import dead_letters as letters
from executor.access.consequences import preview
from executor.api.callers import Caller, Operator, Viewer
from executor.api.dashboard.cookies import Form
from executor.api.dashboard.pages import redirect, render
from executor.api.dashboard.shown_letters import as_shown, stamp_of
from executor.api.paging import decode_cursor, page
from executor.api.pools import RequestKind
from executor.api.routing import pooled_router, runs_as
from executor.domain.errors import BadInput
from executor.domain.request import Action
from executor.domain.task import position_of
from executor.domain.view import counted
from executor.engine.dead_letters import by_plan
from executor.ledger.dead_letters import DeadBrief
from executor.status.consequences import Consequences

router = pooled_router(prefix="/dead-letters")

_CAUSES_A_PAGE, _ROWS_A_CAUSE, _ROWS_A_PAGE, _TENANTS_NAMED = 20, 5, 100, 10
_ACTIONS = {"redrive": Action.RETRY, "drop": Action.DROP}
_FLAGS = ("force", "from_start")


@router.get("")
def dead_letters(
    caller: Viewer,
    request: Request,
    plan: str | None = None,
    code: str | None = None,
    stage: str | None = None,
    cursor: str | None = None,
) -> Response:
    """Shows the first few dead letters of each cause. If the filters name one cause, it lists them all."""
    causes = letters.causes(caller.finder, caller.system.memo, plan, code, stage)
    is_one_cause = None not in (plan, code, stage)
    if is_one_cause:
        rows = page(
            letters.listed(caller.finder, plan, code, stage, decode_cursor(cursor, str)), _ROWS_A_PAGE
        )
        groups, following = [(cause, rows.items) for cause in causes], rows.next
    else:
        # A cursor that is past the end, because causes have gone since, leads to the first page.
        start = max(decode_cursor(cursor, int) or 0, 0)
        start = start if start < len(causes) else 0
        shown = page(enumerate(causes[start:], start + 1), _CAUSES_A_PAGE)
        ids = [id for cause in shown.items for id in cause.examples[:_ROWS_A_CAUSE]]
        described = {letter.id: letter for letter in letters.describe(caller.finder, ids)}
        groups = [
            (cause, [described[id] for id in cause.examples if id in described]) for cause in shown.items
        ]
        following = shown.next
    return render(
        request,
        "dead_letters",
        causes=causes,
        groups=groups,
        is_one_cause=is_one_cause,
        page={"next": following},
        cursor=cursor,
        filters={"plan": plan, "code": code, "stage": stage},
    )


@dataclass(frozen=True)
class _Choice:
    """A cause, or with `id` one of its dead letters."""

    plan: str
    code: str
    stage: str
    id: str | None = None

    def find(self, caller: Caller) -> list[DeadBrief]:
        if self.id is None:
            found = letters.briefs(caller.finder, self.plan, self.code, self.stage)
            return sorted(found, key=lambda brief: position_of(brief.id))
        records = caller.finder.dead_letters([self.id], self.plan, self.code, self.stage)
        tasks = [record.task for record in records if record.task.dead]
        return [DeadBrief(task.id, self.code, self.stage, task.version) for task in tasks]


def _preview(caller: Caller, verb: str, chosen: list[DeadBrief], flags: Mapping[str, bool]) -> Consequences:
    (selection,) = by_plan(brief.id for brief in chosen)
    force, from_start = flags.get("force", False), flags.get("from_start", False)
    return preview(
        caller.finder, selection, _ACTIONS[verb], force=force, from_start=from_start, leave_out=True
    )


def _ask(
    caller: Caller, request: Request, verb: str, choice: _Choice, sent: Mapping[str, str] | None = None
) -> Response:
    """Renders the confirmation. `sent` is the form that was refused for being out of date, if any."""
    request.state.back = "/dead-letters"
    if not (chosen := choice.find(caller)):
        return redirect(request, "/dead-letters", "Those are no longer dead letters, so nothing was done.")
    flags = _flags(verb, sent or {})
    shown = _preview(caller, verb, chosen, flags)
    first = list(letters.describe(caller.finder, (brief.id for brief in chosen[:_TENANTS_NAMED])))
    return render(
        request,
        "ask_letters",
        200 if sent is None else 409,
        verb=verb,
        choice=asdict(choice),
        count=len(chosen),
        first=first,
        version=caller.engine.plans.get(shown.plan_id).plan.change_version,
        shown=shown,
        letters=stamp_of(chosen),
        flags=flags,
        sent=sent,
    )


def _flags(verb: str, form: Mapping[str, str]) -> dict[str, bool]:
    return {name: name in form for name in _FLAGS} if verb == "redrive" else {}


def _add_routes(verb: str, done: str) -> None:
    @router.get(f"/{verb}", name=verb)
    @runs_as(RequestKind.BULK)
    def ask(
        caller: Operator, request: Request, plan: str, code: str, stage: str, id: str | None = None
    ) -> Response:
        return _ask(caller, request, verb, _Choice(plan, code, stage, id))

    @router.post(f"/{verb}", name=verb)
    @runs_as(RequestKind.BULK)
    def act(caller: Operator, request: Request, form: Form) -> Response:
        """Dead letters that came after the confirmation was shown are left as they are."""
        request.state.back = "/dead-letters"
        if not {"plan", "code", "stage"} <= form.keys():
            raise BadInput("The form names no dead letters. Reload the page.")
        choice, flags = _Choice(form["plan"], form["code"], form["stage"], form.get("id")), _flags(verb, form)
        now = choice.find(caller)
        chosen = as_shown(now, form["letters"]) if "letters" in form else now
        if not chosen or (
            "expect" in form and not _preview(caller, verb, chosen, flags).is_within(form["expect"])
        ):
            return _ask(caller, request, verb, choice, form)
        tasks = getattr(caller.client, verb)(
            *(brief.id for brief in chosen),
            plan=choice.plan,
            code=choice.code,
            stage=choice.stage,
            reason=form.get("reason", "").strip() or None,
            **flags,
        )
        notices = [done.format(counted(len(tasks), "tenant"))]
        if later := len(now) - len(chosen):
            notices.append(f"This left out {counted(later, 'tenant')} that failed after you were asked.")
        return redirect(request, "/dead-letters", *notices, *caller.warnings)


_add_routes("redrive", "Retrying {}.")
_add_routes("drop", "Recorded {} as fixed by hand.")
