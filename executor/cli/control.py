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
    wave: Annotated[str | None, typer.Option(metavar="NAME", help="Open this wave, and no other.")] = None,
    reason: options.Reason = None,
    wait: options.Wait = False,
    timeout: options.Timeout = None,
    json: options.Json = False,
) -> None:
    """Open the wave that waits for approval."""
    with Client() as client:
        _act(partial(client.approve, plan, wave=wave, reason=reason), wait, timeout, json)


def update(
    plan: options.Plan,
    priority: Annotated[str | None, typer.Option(help="low, normal, high or urgent.")] = None,
    max_concurrency: Annotated[int | None, typer.Option(help="Tasks in flight at once.")] = None,
    rate: Annotated[str | None, typer.Option(help="How fast Tasks start: 20/s, 100/m, or none.")] = None,
    max_failures: Annotated[str | None, typer.Option(help="A number, or a percentage.")] = None,
    reason: options.Reason = None,
    wait: options.Wait = False,
    timeout: options.Timeout = None,
    json: options.Json = False,
) -> None:
    """Change a plan while it runs. One that its budget stopped goes on if the new budget has room."""
    with Client() as client:
        action = partial(
            client.update,
            plan,
            priority=priority,
            max_concurrency=max_concurrency,
            rate=rate,
            max_failures=max_failures,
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
    """Start no more stages. Those that are running go on to their end."""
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
    """Go on after a pause. Tenants that were paused by name or by wave are resumed only in that way."""
    with Client() as client:
        _act(partial(client.resume, plan, tenants=tenant, wave=wave, reason=reason), wait, timeout, json)


def cancel(
    plan: options.Target,
    tenant: options.Chosen = None,
    wave: options.Wave = None,
    terminate: Annotated[bool, typer.Option("--terminate", help="Do not wait for the stage to end.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Terminate, and free the tenant even if its step does not stop.")
    ] = False,
    reason: options.Reason = None,
    yes: options.Yes = False,
    wait: options.Wait = False,
    timeout: options.Timeout = None,
    json: options.Json = False,
) -> None:
    """End Tasks after their current stage. Nothing is undone."""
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
    """Go on with failed Tasks from their checkpoints, or with a rollback that failed."""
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
        bool, typer.Option("--force", help="Even if the tenant has been changed since, or a step is overdue.")
    ] = False,
    terminate: Annotated[bool, typer.Option("--terminate", help="Do not wait for running steps.")] = False,
    reason: options.Reason = None,
    yes: options.Yes = False,
    wait: options.Wait = False,
    timeout: options.Timeout = None,
    json: options.Json = False,
) -> None:
    """Undo what was done, last stage first. A whole plan never goes forward again after this."""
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
    """Returns what to act on: a name may come to mean a newer plan while the question is open."""
    if not sys.stdin.isatty():
        return plan
    shown = client.status(plan, tenants=tenants, wave=wave)
    if action is Action.ROLLBACK:
        warn(shown.beyond_undo)
    confirm(_question(action, shown))
    names_a_task = shown.chosen is not None and tenants is None and wave is None
    return plan if names_a_task else shown.id


def _question(action: Action, plan: PlanView) -> str:
    verb = "Roll back" if action is Action.ROLLBACK else "Cancel"
    which = "all" if plan.chosen is None else f"{sum(plan.chosen.values()):,} of the"
    return f"{verb} {which} {plan.total:,} tenants of plan {plan.name} {plan.id} ({chosen_summary(plan)})?"
