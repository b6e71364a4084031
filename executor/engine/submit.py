"""Stores a checked plan with its Tasks, and starts it."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from executor.domain.errors import BadInput, Refused
from executor.domain.plan import Plan, Tally
from executor.domain.plan.control import control, update
from executor.domain.plan.state import Origin
from executor.domain.plan.waves import deal
from executor.domain.request import Action, Request
from executor.domain.spec import OnConflict
from executor.domain.task import Task, plan_id_of, task_id
from executor.domain.trace import Trace
from executor.domain.values import check_name
from executor.engine.advance import follow_up
from executor.engine.backpressure import Intake
from executor.engine.engine import Engine
from executor.ledger.plan_record import AcceptanceTerms, CeleryRequest, NoRoom
from executor.planfile.checks.plan import CheckedPlan
from executor.planfile.selectors import NothingBehind
from executor.planfile.views import NothingBehindView

_TENANTS_NAMED = 20


@dataclass(frozen=True)
class Submitter:
    # Who submits, as the plan's history records it.
    by: str
    # Whose quota the plan counts against.
    name: str
    trace: Trace | None = None
    request: CeleryRequest | None = None


def submit(
    engine: Engine,
    checked: CheckedPlan,
    key: str | None,
    submitter: Submitter,
    *,
    hold: bool = False,
    overrides: Mapping[str, object] | None = None,
) -> str:
    """Enqueues the plan and returns its id. If the key already has this same plan, it returns that id.

    `overrides` are the values of an `update` that overrides freezes or windows from the start.

    Raises NothingBehind if the plan has no tenant, unless the key has its plan already.
    """
    _check_name("submitter", submitter.name)
    digest = ""
    if key is not None:
        _check_name("idempotency key", key)
        digest = checked.digest()
    earlier = partial(_plan_with_key, engine, key, digest)
    if plan_id := earlier():
        return plan_id
    definition = checked.definition
    if checked.selection and not checked.tenants:
        raise NothingBehind(
            NothingBehindView(name=definition.name, version=definition.version, selection=checked.selection)
        )
    # A concurrent call with the same key may have just started this very plan, which then holds the tenants
    # or fills the quota. So the key is read again before each refusal.
    if refusal := _refusal_if_locked(engine, checked):
        if plan_id := earlier():
            return plan_id
        raise refusal
    intake = Intake(engine, checked, submitter.name, submitter.by)
    try:
        plan_id = _store(engine, intake, intake.terms(), key, digest, submitter, hold, overrides or {})
    except NoRoom as full:
        if plan_id := earlier():
            return plan_id
        raise intake.refusal(full.sums) from None
    needs_advancing = definition.waves or definition.before or definition.gates or definition.window
    follow_up(engine, plan_id if needs_advancing else None)
    return plan_id


def _store(
    engine: Engine,
    intake: Intake,
    terms: AcceptanceTerms,
    key: str | None,
    digest: str,
    submitter: Submitter,
    hold: bool,
    overrides: Mapping[str, object],
) -> str:
    """Stores the plan as a draft, a chunk at a time, and then accepts it in one write."""
    checked, definition = intake.checked, intake.checked.definition
    plan_id = secrets.token_hex(8)
    attributes = {"plan_id": plan_id, "plan": definition.name}
    with engine.tracer.span(f"submit {definition.name}", submitter.trace, attributes) as span:
        now, queues = engine.plans.now(), checked.queues
        trace_id = span.trace.id if span.trace else secrets.token_hex(16)
        parent, state = (span.trace.parent, span.trace.state) if span.trace else (None, None)
        waves, tenants = deal(definition, checked.tenants)
        origin = Origin(submitter.by, submitter.name, trace_id, parent, state, key, digest)
        windows = list(dict.fromkeys(checked.windows.values()))
        numbers = {window: number for number, window in enumerate(windows, 1)}
        plan = Plan.create(plan_id, definition, waves, sorted(set(queues.values())), origin, now, windows)
        tasks = (
            Task.create(
                task_id(plan_id, position),
                tenant,
                now,
                index,
                bool(definition.preflight),
                queues.get(tenant["id"], ""),
                numbers[checked.windows[tenant["id"]]] if windows else None,
            )
            for index, wave in enumerate(waves)
            for position, tenant in enumerate(tenants[wave.start : wave.stop], wave.start)
        )
        engine.plans.store(plan, definition, tasks, checked.undo_reads_outputs)

        now = engine.plans.now()
        plan.accept(now, checked.beyond_undo, intake.earlier_refusals())
        update(plan, Tally({}), Request(Action.UPDATE, submitter.by, now), overrides)
        if not hold:
            control(plan, Tally({}), Request(Action.START, submitter.by, now))
        accepted = engine.plans.accept(plan, terms, submitter.request)
    if accepted == (plan_id, digest):
        return plan_id
    # A concurrent call with the same key was accepted first.
    return _require_same_plan(engine, key, digest, *accepted)


def _check_name(what: str, name: str) -> None:
    try:
        check_name(name)
    except ValueError as error:
        raise BadInput(f"The {what} {error}.") from None


def _plan_with_key(engine: Engine, key: str | None, digest: str) -> str | None:
    if key is None or (found := engine.plans.keyed(key)) is None:
        return None
    return _require_same_plan(engine, key, digest, *found)


def _require_same_plan(engine: Engine, key: str | None, digest: str, plan_id: str, stored_digest: str) -> str:
    """Returns the id of the key's plan. Raises Refused if that plan differs, or has been archived."""
    if stored_digest != digest:
        raise Refused(f"The key {key!r} belongs to plan {plan_id}, which differs from this one.")
    if file := engine.plans.archived_to(plan_id):
        raise Refused(
            f"The key {key!r} belongs to plan {plan_id}, which has ended and is archived in {file}."
        )
    return plan_id


def _refusal_if_locked(engine: Engine, checked: CheckedPlan) -> Refused | None:
    if checked.definition.on_conflict is not OnConflict.REJECT:
        return None
    held = engine.tasks.holders([tenant["id"] for tenant in checked.tenants])
    if not held:
        return None
    named = [f"{tenant} (plan {plan_id_of(task)})" for tenant, task in list(held.items())[:_TENANTS_NAMED]]
    more = f" and {len(held) - _TENANTS_NAMED:,} more" if len(held) > _TENANTS_NAMED else ""
    return Refused(f"on_conflict is reject, and other plans hold these tenants: {', '.join(named)}{more}.")
