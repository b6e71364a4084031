"""Commands that act on a plan, or on some of its tenants."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Annotated

import typer

from executor.cli import options
from executor.cli.client import Client
from executor.cli.follow import follow
from executor.cli.output import confirm, warn
from executor.cli.plan_view import chosen_summary, report
from executor.domain.request import Action
from executor.domain.states import TaskStatus
from executor.status.views import PlanView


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
    wait: options.Wait = False,
    timeout: options.Timeout = None,
    json: options.Json = False,
) -> None:
    """Change a plan's priority, rate or limits while it runs.

    If the failure budget stopped the plan, a large enough --max-failures makes it continue at once.
    """
    with Client() as client:
        action = partial(
            client.update,
            plan,
            priority=priority,
            max_concurrency=max_concurrency,
            rate=rate,
            max_failures=max_failures,
            override_freeze=override_freeze,
            override_window=override_window,
            reason=reason,
        )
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
    wait: options.Wait = False,
    timeout: options.Timeout = None,
    json: options.Json = False,
) -> None:
    """Continue a paused plan.

    If you paused with --tenant or --wave, resume in the same way. Resuming the whole plan leaves those Tasks
    paused.
    """
    with Client() as client:
        _act(partial(client.resume, plan, tenants=tenant, wave=wave, reason=reason), wait, timeout, json)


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
    with Client() as client:
        plan = plan if yes else _confirm(Action.CANCEL, client, plan, tenant, wave)
        action = partial(
            client.cancel, plan, tenants=tenant, wave=wave, terminate=terminate, force=force, reason=reason
        )
        _act(action, wait, timeout, json, Action.CANCEL)


def retry(
    plan: options.Target,
    tenant: options.Chosen = None,
    wave: options.Wave = None,
    from_start: options.FromStart = False,
    force: options.Force = False,
    reason: options.Reason = None,
    wait: options.Wait = False,
    timeout: options.Timeout = None,
    json: options.Json = False,
) -> None:
    """Retry failed Tasks, or continue a rollback that failed.

    A failed Task runs its failed stage again, from that stage's first step. A Task that was rolled back runs
    every stage again.

    On a whole plan or a wave, this selects the failed Tasks and those that `on_failure` rolled back. Name any
    other Task, such as a cancelled one, with --tenant.
    """
    with Client() as client:
        undoes = _retries_a_rollback(client.status(plan, tenants=tenant, wave=wave))
        action = partial(
            client.retry, plan, tenants=tenant, wave=wave, from_start=from_start, force=force, reason=reason
        )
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
    with Client() as client:
        plan = plan if yes else _confirm(Action.ROLLBACK, client, plan, tenant, wave)
        action = partial(
            client.rollback, plan, tenants=tenant, wave=wave, force=force, terminate=terminate, reason=reason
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


def _confirm(action: Action, client: Client, plan: str, tenants: list[str] | None, wave: str | None) -> str:
    """Asks for confirmation on a terminal, and returns the plan or Task to act on.

    A plan is returned by its id, because its name could come to mean a newer plan while the question is open.
    """
    if not sys.stdin.isatty():
        return plan
    shown = client.status(plan, tenants=tenants, wave=wave)
    if action is Action.ROLLBACK:
        warn(shown.beyond_undo)
    confirm(_question(action, shown))
    names_a_task = shown.chosen is not None and tenants is None and wave is None
    return plan if names_a_task else shown.id


def _question(action: Action, plan: PlanView) -> str:
    if action is Action.CANCEL:
        verb, consequence = "Cancel", "Nothing will be undone."
    elif plan.chosen is None:
        verb, consequence = "Roll back", "This cannot be stopped, and the plan can never go forward again."
    else:
        verb, consequence = "Roll back", "This cannot be stopped."
    which = "all" if plan.chosen is None else f"{sum(plan.chosen.values()):,} of the"
    tenants = f"{which} {plan.total:,} tenants of plan {plan.name} {plan.id}"
    return f"{verb} {tenants} ({chosen_summary(plan)})? {consequence}"
