"""Commands that check, start, wait for and pause plans."""

from collections.abc import Callable
from typing import Annotated, NoReturn

import typer

from executor.application.views import PlanView
from executor.application.wait import WaitTimeout, Watcher
from executor.cli import options
from executor.cli.exits import Exit, exit_for_plan
from executor.cli.output import print_json, printable, stderr, stdout
from executor.cli.plan_view import live, report
from executor.client import Client
from executor.domain.errors import BadInput
from executor.settings import MEMORY_URL, Settings


def run(
    file: options.File,
    var: options.Vars = None,
    tenants: options.Tenants = None,
    key: options.Key = None,
    timeout: options.Timeout = None,
    json: options.Json = False,
) -> None:
    """Run a plan to its end, starting a worker if none is running. Ctrl-C pauses it."""
    vars = options.parse_vars(var)
    with Client() as client:
        follow(
            lambda watch: client.run(file, key=key, vars=vars, tenants=tenants, timeout=timeout, watch=watch),
            json,
        )


def validate(
    file: options.File, var: options.Vars = None, tenants: options.Tenants = None, json: options.Json = False
) -> None:
    """Check a plan and its tenants. Needs no Redis."""
    plan = Client().validate(file, vars=options.parse_vars(var), tenants=tenants)
    if json:
        print_json(plan)
    else:
        size = f"{len(plan.tenants):,} tenant{'s' * (len(plan.tenants) > 1)}"
        stdout.print(
            printable(
                f"{plan.name} version {plan.version} is valid: {size}; stages: {', '.join(plan.stages)}"
            )
        )


def submit(
    file: options.File,
    var: options.Vars = None,
    tenants: options.Tenants = None,
    key: options.Key = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the plan to end.")] = False,
    timeout: options.Timeout = None,
    json: options.Json = False,
) -> None:
    """Enqueue a plan."""
    if not wait and Settings.load().redis_url == MEMORY_URL:
        raise BadInput("On memory:// the plan would be lost as this command ends. Use `run`, or add --wait.")
    with Client() as client:
        plan = client.submit(file, key=key, vars=options.parse_vars(var), tenants=tenants)
        if wait:
            follow(lambda watch: client.wait(plan.id, timeout, watch=watch), json)
        report(plan, json)


def wait(plan: options.Plan, timeout: options.Timeout = None, json: options.Json = False) -> None:
    """Wait until a plan ends or needs a person. The exit code says which."""
    with Client() as client:
        follow(lambda watch: client.wait(plan, timeout, watch=watch), json)


def pause(
    plan: options.Plan,
    reason: options.Reason = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait until no stage is running.")] = False,
    json: options.Json = False,
) -> None:
    """Start no more stages of a plan. Those that are running go on to their end."""
    with Client() as client:
        report(client.pause(plan, reason=reason, wait=wait), json)


def resume(
    plan: options.Plan,
    reason: options.Reason = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the plan to end.")] = False,
    json: options.Json = False,
) -> None:
    """Go on with a paused plan."""
    with Client() as client:
        resumed = client.resume(plan, reason=reason)
        if wait:
            follow(lambda watch: client.wait(resumed.id, watch=watch), json)
        report(resumed, json)


def follow(waiting: Callable[[Watcher], PlanView], json: bool) -> NoReturn:
    """Show a plan live while `waiting` runs, then report it and exit with its code."""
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
    except KeyboardInterrupt:
        if plan is None:
            raise
        if exit_for_plan(plan) is Exit.TIMED_OUT:
            stderr.print("Detached. The plan is not paused.")
            report(plan, json)
            raise typer.Exit(Exit.INTERRUPTED) from None
    report(plan, json)
    raise typer.Exit(exit_for_plan(plan))
