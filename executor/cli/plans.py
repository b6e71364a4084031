"""Commands that check, submit and wait for plans."""

from typing import Annotated

import typer

from executor.cli import options, selectors
from executor.cli.client import Client
from executor.cli.exits import Exit, exit_for_plan
from executor.cli.follow import follow
from executor.cli.forecast_view import forecast_lines
from executor.cli.output import print_json, printable, stdout, warn
from executor.cli.plan_view import report
from executor.domain.errors import BadInput
from executor.domain.view import counted
from executor.planfile.selectors import parse_selectors
from executor.settings import MEMORY_URL, Settings


def run(
    file: options.File,
    var: options.Vars = None,
    tenants: options.Tenants = None,
    encoding: options.Encoding = None,
    id_field: options.IdField = None,
    header: options.Header = None,
    only: selectors.Only = None,
    exclude: selectors.Exclude = None,
    where: selectors.Where = None,
    behind: selectors.Behind = False,
    key: options.Key = None,
    override_freeze: options.OverrideFreeze = None,
    override_window: options.OverrideWindow = None,
    timeout: options.Timeout = None,
    json: options.Json = False,
) -> None:
    """Submit a plan, and wait until it ends or needs a person.

    This starts changing tenants at once. Use `diff` to see the changes first. If no worker is running, the
    command starts one for as long as it waits.

    Ctrl-C pauses the plan, lets running stages end, and exits 130. SIGTERM and --timeout do not pause it, so
    any other worker carries on with it.
    """
    vars = options.parse_vars(var)
    with selectors.unless_nothing_is_behind(json), Client() as client:
        follow(
            lambda watch: client.run(
                file,
                key=key,
                vars=vars,
                tenants=tenants,
                encoding=encoding,
                id_field=id_field,
                header=header,
                **parse_selectors(only, exclude, where, behind),
                timeout=timeout,
                watch=watch,
                override_freeze=override_freeze,
                override_window=override_window,
            ),
            json,
        )


def validate(
    file: options.File,
    var: options.Vars = None,
    tenants: options.Tenants = None,
    encoding: options.Encoding = None,
    id_field: options.IdField = None,
    header: options.Header = None,
    only: selectors.Only = None,
    exclude: selectors.Exclude = None,
    where: selectors.Where = None,
    behind: selectors.Behind = False,
    json: options.Json = False,
) -> None:
    """Check a plan file and its tenants, and list every problem.

    Nothing is submitted or changed. Exits 2 if the plan is invalid.
    """
    with Client() as client:
        plan = client.validate(
            file,
            vars=options.parse_vars(var),
            tenants=tenants,
            encoding=encoding,
            id_field=id_field,
            header=header,
            **parse_selectors(only, exclude, where, behind),
        )
    warn(plan.warnings)
    if json:
        print_json(plan)
    elif plan.selection and not plan.tenants:
        stdout.print(printable(f"{plan.name} version {plan.version} is valid. {plan.selection.text}."))
    else:
        size = plan.selection.text if plan.selection else counted(len(plan.tenants), "tenant")
        waves = ", ".join(f"{name} ({number:,})" for name, number in plan.waves.items())
        stdout.print(
            printable(
                f"{plan.name} version {plan.version} is valid: {size}; stages: {', '.join(plan.stages)}"
                + (waves and f"; waves: {waves}")
            )
        )
        for line in forecast_lines(plan.windows, plan.forecast):
            stdout.print(line)


def schema(json: Annotated[bool, typer.Option("--json", hidden=True)] = False) -> None:
    """Print the JSON Schema of a plan file, for use in an editor."""
    print_json(Client().schema())


def submit(
    file: options.File,
    var: options.Vars = None,
    tenants: options.Tenants = None,
    encoding: options.Encoding = None,
    id_field: options.IdField = None,
    header: options.Header = None,
    only: selectors.Only = None,
    exclude: selectors.Exclude = None,
    where: selectors.Where = None,
    behind: selectors.Behind = False,
    key: options.Key = None,
    hold: Annotated[
        bool, typer.Option("--hold", help="Store the plan, but run nothing until `executor start`.")
    ] = False,
    override_freeze: options.OverrideFreeze = None,
    override_window: options.OverrideWindow = None,
    wait: options.Wait = False,
    timeout: options.Timeout = None,
    json: options.Json = False,
) -> None:
    """Submit a plan for the workers to run. Add --wait to wait for the outcome.

    Unless you add --hold, this starts changing tenants at once. Use `diff` to see the changes first.
    """
    if not wait and Settings.load().redis_url == MEMORY_URL:
        raise BadInput("On memory:// the plan would be lost as this command ends. Use `run`, or add --wait.")
    with selectors.unless_nothing_is_behind(json), Client() as client:
        plan = client.submit(
            file,
            key=key,
            vars=options.parse_vars(var),
            tenants=tenants,
            encoding=encoding,
            id_field=id_field,
            header=header,
            **parse_selectors(only, exclude, where, behind),
            hold=hold,
            override_freeze=override_freeze,
            override_window=override_window,
        )
        if wait:
            follow(lambda watch: client.wait(plan.id, timeout, watch=watch), json)
        report(plan, json)
    # The key may have returned an earlier plan. If that plan has ended or stopped, exit with its outcome.
    if key is not None and (plan.status.ended or plan.rollback_begun or plan.over_budget or plan.stopped_by):
        code = exit_for_plan(plan)
        raise typer.Exit(Exit.FAILED if code is Exit.TIMED_OUT else code)


def wait(
    plan: options.Target,
    tenant: options.Chosen = None,
    wave: options.Wave = None,
    timeout: options.Timeout = None,
    json: options.Json = False,
) -> None:
    """Wait until a plan ends or needs a person.

    A plan needs a person when it is held, paused, awaiting approval, blocked only by paused Tasks, or stopped
    by a freeze that has no end. Ctrl-C stops the waiting, but not the plan.
    """
    with Client() as client:
        follow(lambda watch: client.wait(plan, timeout, tenants=tenant, wave=wave, watch=watch), json)
