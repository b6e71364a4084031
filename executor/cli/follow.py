"""Shows a plan while a command waits for it."""

from collections.abc import Callable
from typing import NoReturn

import typer

from executor.cli.exits import Exit, exit_for_plan
from executor.cli.output import stderr
from executor.cli.plan_view import live, report
from executor.domain.request import Action
from executor.engine.wait import WaitTimeout, Watcher
from executor.status.views import PlanView


def follow(waiting: Callable[[Watcher], PlanView], json: bool, goal: Action | None = None) -> NoReturn:
    """Shows a plan live while `waiting` runs. Then prints the plan, and exits with the outcome's code."""
    plan: PlanView | None = None
    try:
        with live() as show:

            def watch(latest: PlanView) -> None:
                nonlocal plan
                plan = latest
                show(latest)

            plan = waiting(watch)
    except WaitTimeout as timeout:
        plan = timeout.plan
        if goal is Action.PAUSE:
            report(plan, json)
            raise typer.Exit(Exit.TIMED_OUT) from None
    except KeyboardInterrupt:
        if plan is None:
            raise
        if goal is Action.PAUSE or exit_for_plan(plan) is Exit.TIMED_OUT:
            stderr.print("Stopped waiting. This does not pause or cancel the plan.")
        report(plan, json)
        raise typer.Exit(Exit.INTERRUPTED) from None
    report(plan, json)
    raise typer.Exit(exit_for_plan(plan, goal))
