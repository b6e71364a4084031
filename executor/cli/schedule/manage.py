"""Commands that change schedules."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic_core import from_json

from executor.cli import options
from executor.cli.confirmation import can_ask
from executor.cli.exits import Exit
from executor.cli.output import confirm, print_json, printable, stderr, stdout
from executor.cli.schedule.client import ScheduleClient
from executor.cli.schedule.options import Account, Entity, Module, Schedule
from executor.cli.schedule.view import as_list, print_executions, report
from executor.domain.errors import BadInput, NotFound
from executor.domain.states import ExecutionStatus
from executor.domain.view import counted
from executor.schedules.select import ScheduleSelection
from executor.schedules.wording import what_goes_on
from executor.settings import MEMORY_URL, Settings

_KEEPS_RUNNING = "A plan or task that it has already sent keeps running. Stop a plan with `executor cancel`."
_DELETES = "This also deletes the history and the statistics, and cannot be taken back."
_AFTER_THE_END = f"{_KEEPS_RUNNING} To reactivate the schedule, add it again with `enabled: true`."
ACTIONS = {
    "pause": "Stop firing and retrying until `resume`. Executions that are running go on.",
    "resume": "Make a paused or failed schedule active again, from its next firing.",
    "complete": f"End a schedule that has done its job.\n\n{_AFTER_THE_END}",
    "cancel": f"End a schedule, and keep its history.\n\n{_AFTER_THE_END}",
    "delete": f"Delete a schedule and its history. This cannot be taken back.\n\n{_KEEPS_RUNNING}",
}

_Key = Annotated[
    str | None, typer.Option(help="A new value for this key of the schedule file.", rich_help_panel="Keys")
]


def add(
    file: Annotated[Path, typer.Argument(help="A schedule or a list of them, in YAML or JSON.")],
    encoding: options.Encoding = None,
    json: options.Json = False,
) -> None:
    """Create schedules, or update those with the same name, account and source.

    Executor copies the plan and its tenant file, so add the schedule again after you edit either.
    """
    if Settings.load().redis_url == MEMORY_URL:
        raise BadInput(
            "On memory:// the schedule would be lost as this command ends. Use a real Redis, "
            "or the address that `executor up` prints."
        )
    with ScheduleClient() as client:
        added = client.schedules.add(file, encoding=encoding)
        report(client, added, json)
    files = [name for schedule in as_list(added) if schedule.plan for name in schedule.plan.files]
    if files and (json or isinstance(added, list)):
        stderr.print(
            printable(f"Copied {', '.join(dict.fromkeys(files))}; after an edit, add the schedule again.")
        )


def update(
    schedule: Schedule,
    cron: _Key = None,
    timezone: _Key = None,
    start_date: _Key = None,
    end_date: _Key = None,
    max_executions: _Key = None,
    description: _Key = None,
    tag: Annotated[
        list[str] | None,
        typer.Option(help="A tag; repeat it for more. These replace the old tags.", rich_help_panel="Keys"),
    ] = None,
    payload: Annotated[
        str | None,
        typer.Option(metavar="JSON", help="New data for the plan, task and events.", rich_help_panel="Keys"),
    ] = None,
    priority: _Key = None,
    timeout: _Key = None,
    overlap: _Key = None,
    missed: _Key = None,
    catch_up: _Key = None,
    max_consecutive_failures: _Key = None,
    unset: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="Put this key back to its default.")
    ] = None,
    reason: options.Reason = None,
    json: options.Json = False,
) -> None:
    """Change a schedule's timing, policies or metadata.

    To change its plan, its task or its `retry`, add the schedule again.
    """
    given = {
        "cron": cron,
        "timezone": timezone,
        "start_date": start_date,
        "end_date": end_date,
        "max_executions": max_executions,
        "max_consecutive_failures": max_consecutive_failures,
        "priority": priority,
        "timeout": timeout,
        "overlap": overlap,
        "missed": missed,
        "catch_up": catch_up,
        "description": description,
        "tags": tag,
        "payload": _parse_payload(payload),
    }
    changes = dict.fromkeys(unset or ()) | {key: value for key, value in given.items() if value is not None}
    if "reason" in changes:
        raise BadInput("A schedule has no key `reason`.")
    with ScheduleClient() as client:
        report(client, client.schedules.update(schedule, reason=reason, **changes), json)


def act(
    context: typer.Context,
    schedule: Annotated[
        str | None,
        typer.Argument(help="A schedule's id or name. Or give --source-module and --source-entity-id."),
    ] = None,
    source_module: Module = None,
    source_entity_id: Entity = None,
    account: Account = None,
    reason: options.Reason = None,
    yes: options.Yes = False,
    json: options.Json = False,
) -> None:
    action = str(context.info_name)
    by_source = any(part is not None for part in (source_module, source_entity_id, account))
    if by_source == (schedule is not None):
        raise BadInput("Give either a schedule, or --source-module and --source-entity-id.")
    with ScheduleClient() as client:
        source = {"source_module": source_module or "", "source_entity_id": source_entity_id}
        if schedule:
            apply = partial(getattr(client.schedules, action), schedule)
        else:
            chosen = client.schedules.of_source(source_module or "", source_entity_id, account=account)
            apply = getattr(chosen, action)
        sent = client.sent_by(schedule or ScheduleSelection({**source, "account": account}))
        if action in ("cancel", "delete") and can_ask(yes):
            for line in [
                *([_DELETES] if action == "delete" else []),
                *(list(what_goes_on(sent)) or [_KEEPS_RUNNING]),
            ]:
                stderr.print(printable(line))
            about = schedule or f"the schedules of {source_module}/{source_entity_id}"
            confirm(f"{action.capitalize()} {about}?")
        changed = apply(reason=reason)
        if not changed:
            raise NotFound("No schedule matches, so none was deleted.")
        if json or action != "delete":
            report(client, changed, json)
        else:
            stdout.print(
                *(printable(f"Deleted {deleted.name} {deleted.id}") for deleted in as_list(changed)), sep="\n"
            )
    if action != "resume" and (running := sum(view.open_executions for view in as_list(changed))):
        stderr.print(f"Still running: {counted(running, 'execution')}.")
        for line in what_goes_on(sent):
            stderr.print(printable(line))


def trigger(
    schedule: Schedule,
    wait: options.Wait = False,
    timeout: options.Timeout = None,
    reason: options.Reason = None,
    json: options.Json = False,
) -> None:
    """Fire a schedule now, even if it is paused. Exits 6 if its `overlap` skips the firing."""
    with ScheduleClient() as client:
        execution = client.schedules.trigger(schedule, wait=wait, timeout=timeout, reason=reason)
        timezone = client.schedules.get(execution.schedule_id).timezone
        plan = client.status(execution.plan_id) if execution.plan_id and not execution.status.ended else None
    stuck = plan if plan and plan.needs_person else None
    if stuck:
        stderr.print(printable(f"It waits for {stuck.waiting_for}. Next: executor status {stuck.id}"))
    if json:
        print_json(execution)
    else:
        print_executions([execution], timezone, full=True)
    if execution.status is ExecutionStatus.SKIPPED:
        raise typer.Exit(Exit.REFUSED)
    if not wait or execution.status is ExecutionStatus.SUCCESS:
        return
    if execution.status.ended:
        raise typer.Exit(Exit.FAILED)
    raise typer.Exit(Exit.NEEDS_PERSON if stuck else Exit.TIMED_OUT)


def _parse_payload(text: str | None) -> Any:
    try:
        return None if text is None else from_json(text, allow_inf_nan=False)
    except ValueError as error:
        raise BadInput(f"--payload takes JSON: {error}.") from None
