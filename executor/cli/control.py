"""Commands that act on a plan, or on some of its tenants."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, NamedTuple

import typer

from executor.cli import options
from executor.cli.client import Client
from executor.cli.confirmation import can_ask, confirm_consequences, confirm_if_more_follows
from executor.cli.follow import follow
from executor.cli.plan_view import chosen_summary, report
from executor.domain.errors import BadInput, Refused
from executor.domain.request import Action
from executor.domain.states import TaskStatus
from executor.status.consequences import Consequences
from executor.status.views import PlanView


class _Agreed(NamedTuple):
    """What to act on, and the stamp of the consequences that a person has agreed to."""

    plan: str
    stamp: str | None = None


def start(
    plan: options.Plan,
    reason: options.Reason = None,
    wait: options.Wait = False,
    timeout: options.Timeout = None,
    json: options.Json = False,
) -> None:
    """Start a plan that was submitted with --hold."""
    with Client() as client:
        _act(partial(client.start, plan, reason=reason), wait, timeout, json)


def approve(
    plan: options.Plan,
    wave: Annotated[
        str | None, typer.Option(metavar="NAME", help="Approve only if this is the wave that is waiting.")
    ] = None,
    reason: options.Reason = None,
    wait: options.Wait = False,
    timeout: options.Timeout = None,
    json: options.Json = False,
) -> None:
    """Open the wave that is waiting for approval, so that its Tasks start.

    In a script, add --wave. Otherwise a repeated command could open the next wave too.
    """
    with Client() as client:
        _act(partial(client.approve, plan, wave=wave, reason=reason), wait, timeout, json)


def update(
    plan: options.Plan,
    priority: Annotated[
        str | None, typer.Option(help="The new priority: low, normal, high or urgent.")
    ] = None,
    max_concurrency: Annotated[
        int | None, typer.Option(help="How many of the plan's Tasks may be in progress at once.")
    ] = None,
    rate: Annotated[
        str | None,
        typer.Option(
            help="How fast Tasks may start, such as 20/s or 100/m. Give `none` to remove the limit."
        ),
    ] = None,
    max_failures: Annotated[
        str | None,
        typer.Option(
            help="The failure budget: how many tenants may fail before the plan stops, such as 5 or 2%."
        ),
    ] = None,
    override_freeze: options.OverrideFreeze = None,
    override_window: options.OverrideWindow = None,
    reason: options.Reason = None,
    yes: options.Yes = False,
    wait: options.Wait = False,
    timeout: options.Timeout = None,
    json: options.Json = False,
) -> None:
    """Change a plan's priority, rate or limits while it runs.

    If the failure budget stopped the plan, a large enough --max-failures makes it continue at once. On a
    terminal the command asks before that, and before a smaller budget rolls the plan back.
    """
    settings: dict[str, Any] = {
        "priority": priority,
        "max_concurrency": max_concurrency,
        "rate": rate,
        "max_failures": max_failures,
        "override_freeze": override_freeze,
        "override_window": override_window,
    }
    with Client() as client:
        preview = partial(client.preview, Action.UPDATE, plan, settings=settings)
        plan, stamp = _confirm_if_more_follows(preview, plan, yes)
        action = partial(client.update, plan, reason=reason, expect=stamp, **settings)
        _act(action, wait, timeout, json)


def pause(
    plan: options.Target,
    tenant: options.Chosen = None,
    wave: options.Wave = None,
    reason: options.Reason = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait until no stage is running.")] = False,
    timeout: options.Timeout = None,
    json: options.Json = False,
) -> None:
    """Stop a plan for now: let running stages end, and start no new ones.

    Nothing is undone, and `resume` continues from the same point. A paused Task that has begun still holds
    its tenant, so other plans cannot change that tenant. A rollback cannot be paused.
    """
    with Client() as client:
        action = partial(client.pause, plan, tenants=tenant, wave=wave, reason=reason)
        _act(action, wait, timeout, json, Action.PAUSE)


def resume(
    plan: options.Target,
    tenant: options.Chosen = None,
    wave: options.Wave = None,
    reason: options.Reason = None,
    yes: options.Yes = False,
    wait: options.Wait = False,
    timeout: options.Timeout = None,
    json: options.Json = False,
) -> None:
    """Continue a paused plan.

    If you paused with --tenant or --wave, resume in the same way. Resuming the whole plan leaves those Tasks
    paused. On a terminal the command asks first if `on_failure` would roll the plan back as it resumes.
    """
    with Client() as client:
        preview = partial(client.preview, Action.RESUME, plan, tenants=tenant, wave=wave)
        plan, stamp = _confirm_if_more_follows(preview, plan, yes, tenant, wave)
        action = partial(client.resume, plan, tenants=tenant, wave=wave, reason=reason, expect=stamp)
        _act(action, wait, timeout, json)


def cancel(
    plan: options.Target,
    tenant: options.Chosen = None,
    wave: options.Wave = None,
    terminate: Annotated[
        bool,
        typer.Option(
            "--terminate",
            help="Interrupt running steps. A request that was already sent may still take effect, and is "
            "listed as not undone.",
        ),
    ] = False,
    force: Annotated[
        bool,
        typer.Option(
            "--force",
            help="Like --terminate, but also free a tenant whose custom step or Celery task is still "
            "running. That step can still change the tenant afterwards.",
        ),
    ] = False,
    reason: options.Reason = None,
    yes: options.Yes = False,
    wait: options.Wait = False,
    timeout: options.Timeout = None,
    json: options.Json = False,
) -> None:
    """Stop a plan for good, without undoing anything.

    Each Task ends after its current stage, so a tenant can be left partly changed. You can still undo that
    with `rollback`.

    A cancelled Task cannot be resumed, only retried with `retry --tenant`. To stop only for now, use `pause`.
    """
    flags: dict[str, Any] = {"force": force, "terminate": terminate}
    with Client() as client:
        plan, stamp = (
            _confirm(client, Action.CANCEL, plan, tenant, wave, **flags) if can_ask(yes) else _Agreed(plan)
        )
        action = partial(client.cancel, plan, tenants=tenant, wave=wave, reason=reason, expect=stamp, **flags)
        _act(action, wait, timeout, json, Action.CANCEL)


def retry(
    plan: options.Target,
    tenant: options.Chosen = None,
    wave: options.Wave = None,
    from_start: options.FromStart = False,
    force: options.Force = False,
    reason: options.Reason = None,
    yes: options.Yes = False,
    wait: options.Wait = False,
    timeout: options.Timeout = None,
    json: options.Json = False,
) -> None:
    """Retry failed Tasks, or continue a rollback that failed.

    A failed Task runs its failed stage again, from that stage's first step. A Task that was rolled back runs
    every stage again.

    On a whole plan or a wave, this selects the failed Tasks and those that `on_failure` rolled back. Name any
    other Task, such as a cancelled one, with --tenant.

    If the retry would let a stopped plan start its untouched tenants, or --force would overwrite a later
    plan's change, the command asks first on a terminal, and warns elsewhere.
    """
    chosen: dict[str, Any] = {"tenants": tenant, "wave": wave, "from_start": from_start, "force": force}
    with Client() as client:
        undoes = _retries_a_rollback(client.status(plan, tenants=tenant, wave=wave))
        preview = partial(client.preview, Action.RETRY, plan, **chosen)
        plan, stamp = _confirm_if_more_follows(preview, plan, yes, tenant, wave)
        action = partial(client.retry, plan, reason=reason, expect=stamp, **chosen)
        _act(action, wait, timeout, json, Action.ROLLBACK if undoes else None)


def rollback(
    plan: options.Target,
    tenant: options.Chosen = None,
    wave: options.Wave = None,
    force: Annotated[
        bool,
        typer.Option(
            "--force",
            help="Roll back even if the tenant has been changed since, which overwrites the later "
            "change. Also stop waiting for an overdue step. "
            "That step can still take effect, and you must then undo it by hand.",
        ),
    ] = False,
    terminate: Annotated[
        bool,
        typer.Option(
            "--terminate",
            help="Interrupt running steps, instead of letting them end. "
            "A request that was already sent may still take effect, and is listed as not undone.",
        ),
    ] = False,
    reason: options.Reason = None,
    yes: options.Yes = False,
    wait: options.Wait = False,
    timeout: options.Timeout = None,
    json: options.Json = False,
) -> None:
    """Undo what a plan did, last stage first. This cannot be taken back.

    A rollback cannot be paused or cancelled. Once a whole plan's rollback has begun, that plan never goes
    forward again. To stop only for now, use `pause`. Tasks that you roll back with --tenant or --wave can be
    retried later.

    Some effects cannot be undone, such as an HTTP write in a stage with no `rollback` steps. `tasks PLAN`
    then lists them as "not undone", and --wait exits 3.
    """
    flags: dict[str, Any] = {"force": force, "terminate": terminate}
    with Client() as client:
        plan, stamp = (
            _confirm(client, Action.ROLLBACK, plan, tenant, wave, **flags) if can_ask(yes) else _Agreed(plan)
        )
        action = partial(
            client.rollback, plan, tenants=tenant, wave=wave, reason=reason, expect=stamp, **flags
        )
        _act(action, wait, timeout, json, Action.ROLLBACK)


COMMANDS: list[Callable[..., None]] = [pause, resume, cancel, retry, rollback, start, approve, update]
_UNDOING = {TaskStatus.ROLLBACK_FAILED, TaskStatus.ROLLING_BACK}


def _act(
    action: Callable[..., PlanView], wait: bool, timeout: float | None, json: bool, goal: Action | None = None
) -> None:
    if wait:
        follow(lambda watch: action(wait=True, timeout=timeout, watch=watch), json, goal)
    report(action(), json)


def _retries_a_rollback(plan: PlanView) -> bool:
    if plan.rollback_begun:
        return True
    return plan.chosen is not None and plan.chosen.keys() <= _UNDOING


def _confirm(
    client: Client,
    action: Action,
    plan: str,
    tenants: list[str] | None,
    wave: str | None,
    *,
    force: bool,
    terminate: bool,
) -> _Agreed:
    """Asks before a cancel or a rollback."""
    shown = client.status(plan, tenants=tenants, wave=wave)
    plan = _pinned(plan, shown.id, shown.chosen is None, tenants, wave)
    effects = client.preview(action, plan, tenants=tenants, wave=wave, force=force, terminate=terminate)
    if not effects.applies:
        return _Agreed(plan)
    verb = "Cancel" if action is Action.CANCEL else "Roll back"
    which = "all" if shown.chosen is None else f"{sum(shown.chosen.values()):,} of the"
    selected = f"{which} {shown.total:,} tenants of plan {shown.name} {shown.id}"
    confirm_consequences(f"{verb} {selected} ({chosen_summary(shown)}):", [effects])
    return _Agreed(plan, effects.stamp)


def _confirm_if_more_follows(
    preview: Callable[[], Consequences],
    plan: str,
    yes: bool,
    tenants: list[str] | None = None,
    wave: str | None = None,
) -> _Agreed:
    try:
        effects = preview()
    except (BadInput, Refused):  # The action itself says so, and the audit log then records the attempt.
        return _Agreed(plan)
    was_asked = confirm_if_more_follows([effects], yes)
    plan = _pinned(plan, effects.plan_id, effects.whole, tenants, wave)
    return _Agreed(plan, effects.stamp if was_asked else None)


def _pinned(plan: str, plan_id: str, whole: bool, tenants: list[str] | None, wave: str | None) -> str:
    """Returns the Task's or the plan's id, as a name could come to mean a newer plan during a question."""
    names_a_task = not whole and tenants is None and wave is None
    return plan if names_a_task else plan_id
