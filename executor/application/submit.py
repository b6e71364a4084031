"""Enqueues a plan."""

import secrets

from executor.application.checking.plan import CheckedPlan
from executor.application.control.advance import follow_up
from executor.application.ports import Ports
from executor.domain.errors import BadInput, Refused
from executor.domain.plan import Plan, Tally
from executor.domain.plan.control import control
from executor.domain.plan.waves import deal
from executor.domain.request import Action, Request
from executor.domain.spec import OnConflict
from executor.domain.task import Task, plan_id_of, task_id
from executor.domain.values import check_name

_HELD_NAMED = 20


def submit(ports: Ports, checked: CheckedPlan, key: str | None, by: str, *, hold: bool = False) -> str:
    """Returns the plan's id."""
    digest = ""
    if key is not None:
        _check_key(key)
        digest = checked.digest()
        if earlier := ports.plans.keyed(key):
            return _same_plan(key, digest, *earlier)
    if checked.change.on_conflict is OnConflict.REJECT and (refusal := _refusal_if_held(ports, checked)):
        # The holder may be this very plan, which a concurrent call with the key has just started.
        if key is not None and (earlier := ports.plans.keyed(key)):
            return _same_plan(key, digest, *earlier)
        raise refusal

    now, change = ports.plans.now(), checked.change
    waves, tenants = deal(change.waves, checked.tenants)
    plan = Plan.create(secrets.token_hex(8), change, waves, secrets.token_hex(16), by, now)
    tasks = (
        Task.create(task_id(plan.id, at), tenants[at], now, index, bool(change.preflight))
        for index, wave in enumerate(waves)
        for at in range(wave.start, wave.stop)
    )
    ports.plans.store(plan, change, tasks, checked.undo_reads_outputs)

    now = ports.plans.now()
    plan.accept(now, checked.beyond_undo)
    if not hold:
        control(plan, Tally({}), Request(Action.START, by, now))
    plan_id = _same_plan(key, digest, *ports.plans.accept(plan, key, digest))
    follow_up(ports, plan_id if change.waves else None)
    return plan_id


def _check_key(key: str) -> None:
    try:
        check_name(key)
    except ValueError as error:
        raise BadInput(f"The idempotency key {error}.") from None


def _same_plan(key: str | None, digest: str, plan_id: str, its_digest: str) -> str:
    if its_digest != digest:
        raise Refused(f"The key {key!r} belongs to plan {plan_id}, which differs from this one.")
    return plan_id


def _refusal_if_held(ports: Ports, checked: CheckedPlan) -> Refused | None:
    held = ports.tasks.holders([tenant["id"] for tenant in checked.tenants])
    if not held:
        return None
    named = [f"{tenant} (plan {plan_id_of(task)})" for tenant, task in list(held.items())[:_HELD_NAMED]]
    more = f" and {len(held) - _HELD_NAMED:,} more" if len(held) > _HELD_NAMED else ""
    return Refused(f"on_conflict is reject, and other plans hold these tenants: {', '.join(named)}{more}.")
