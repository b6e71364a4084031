"""The commands that show plans, Tasks, events and the fleet's health. They change nothing."""

from collections.abc import Iterator
from typing import Annotated

import typer

from executor.cli import options
from executor.cli.client import Client
from executor.cli.exits import Exit
from executor.cli.follow import follow as follow_plan
from executor.cli.output import logs_command, print_json, print_table, printable, stderr, stdout
from executor.cli.plan_view import exact_state, report, summary
from executor.cli.versions import VERSION_COLUMNS, version_cells
from executor.doctor.checks import Level
from executor.domain.errors import BadInput
from executor.domain.values import as_text
from executor.domain.view import clock, fine_clock
from executor.events.views import EventView
from executor.status.tenant_history import TenantHistoryView
from executor.status.views import TaskView, TenantView


def plans(
    limit: Annotated[int, typer.Option(min=1, max=10**9 - 1, help="How many to list.")] = 100,
    json: options.Json = False,
) -> None:
    """List plans, the newest first."""
    with Client() as client:
        found = client.plans(limit=limit + 1)
    if len(found) > limit:
        stderr.print(f"These are the newest {limit}. --limit lists more.")
        found.pop()
    if json:
        print_json(found)
    elif found:
        rows = (
            (
                plan.id,
                plan.name,
                plan.version,
                f"{plan.status}{exact_state(plan)}",
                clock(plan.created_at),
                summary(plan),
            )
            for plan in found
        )
        print_table(("ID", "NAME", "VERSION", "STATUS", "CREATED", "TASKS"), rows)
    else:
        stdout.print("No plans yet. Next: executor run FILE")


def status(
    plan: options.Plan,
    watch: Annotated[
        bool, typer.Option("--watch", help="Show the plan live until it ends. Ctrl-C detaches.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Show a plan's progress, its failures by cause, and what its Tasks wait for."""
    with Client() as client:
        if watch:
            follow_plan(lambda show: client.wait(plan, watch=show), json)
        report(client.status(plan), json)


def tasks(
    plan: options.Target,
    status: Annotated[str | None, typer.Option(help="Only Tasks with this status.")] = None,
    tenant: options.Chosen = None,
    wave: options.Wave = None,
    match: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Only tenants whose ids contain this, in any case.")
    ] = None,
    json: options.Json = False,
) -> None:
    """List a plan's Tasks, one for each tenant."""
    with Client() as client:
        found = client.tasks(plan, status=status, tenants=tenant, wave=wave, match=match)
    if json:
        print_json(found)
    else:
        print_tasks(found)


def tenant(id: Annotated[str, typer.Argument(help="The tenant's id.")], json: options.Json = False) -> None:
    """Show a tenant's versions, who holds it, and what each plan did to it, the latest first."""
    with Client() as client:
        found = client.tenant(id)
    if json:
        print_json(found)
        return
    stdout.print(printable(f"{found.id} is {f'held by plan {found.held_by}' if found.held_by else 'free'}"))
    if found.versions:
        stdout.print()
        print_table(VERSION_COLUMNS, map(version_cells, found.versions))
    if found.history:
        stdout.print()
        print_table(("PLAN", "NAME", "VERSION", "UPDATED", *_TASK_COLUMNS), _history_rows(found))
    _point_to_log(found.tasks)


def events(
    plan: Annotated[str | None, typer.Argument(help="A plan. Omit it for all recent events.")] = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing until the plan ends.")
    ] = False,
    schedule: Annotated[str | None, typer.Option(help="Print this schedule's recent events.")] = None,
    json: options.Json = False,
) -> None:
    """Print events, the oldest first."""
    if plan and schedule:
        raise BadInput("Give a plan or --schedule, not both.")
    with Client() as client:
        found = (
            client.schedules.events(schedule, follow=follow)
            if schedule
            else client.events(plan, follow=follow)
        )
        for event in found:
            if json:
                print_json(event, one_line=True)
            else:
                print(printable(_event_line(event)), flush=True)


def doctor(json: options.Json = False) -> None:
    """Check Redis, the workers and beat. Exits 1 on a fault."""
    with Client() as client:
        findings = client.doctor()
    if json:
        print_json(findings)
    else:
        rows = ((finding.check, finding.status, finding.message) for finding in findings)
        print_table(("CHECK", "STATUS", "DETAIL"), rows)
    if any(finding.status is Level.FAULT for finding in findings):
        raise typer.Exit(Exit.FAILED)


_TASK_COLUMNS = ("STATUS", "DONE", "STAGE", "DETAIL")


def print_tasks(tasks: list[TaskView]) -> None:
    waves = any(task.wave for task in tasks)
    rows = ((task.tenant, *[task.wave or "-"] * waves, *_task_cells(task)) for task in tasks)
    print_table(("TENANT", *["WAVE"] * waves, *_TASK_COLUMNS), rows)
    _point_to_log(tasks)


def _history_rows(tenant: TenantView) -> Iterator[tuple[str, ...]]:
    tasks = {task.id: task for task in tenant.tasks}
    for entry in tenant.history:
        cells = _task_cells(tasks[entry.task_id]) if entry.task_id in tasks else _archived_cells(entry)
        yield entry.plan_id, entry.plan_name, entry.version, clock(entry.at), *cells


def _archived_cells(entry: TenantHistoryView) -> tuple[str, ...]:
    details = {
        "skipped: every stage": entry.skipped,
        "superseded": entry.superseded,
        "fixed by hand": entry.dropped,
        "not wholly undone": entry.leaves_effects,
        f"archived in {entry.archive_file}" if entry.archive_file else "archived": entry.archived,
    }
    return entry.status or "-", "-", "-", "; ".join(detail for detail, holds in details.items() if holds)


def _point_to_log(tasks: list[TaskView]) -> None:
    """This goes to standard error, because scripts read the table."""
    if failed := next((task for task in tasks if task.failure and task.has_log), None):
        stderr.print(f"To read a log: {logs_command(failed.plan_id, failed.tenant)}")


def _task_cells(task: TaskView) -> tuple[str, ...]:
    details = [
        task.waiting_for and f"waiting: {task.waiting_for}",
        task.dropped and f"fixed by hand, and dropped: {task.reason or 'no reason given'}",
        str(task.failure or task.reason or ""),
        task.not_undone and f"not undone: {'; '.join(task.not_undone)}",
        task.skipped_stages
        and f"skipped: {'every stage' if task.skipped else ', '.join(task.skipped_stages)}",
    ]
    # After a traceback, a detail on the same line would be overlooked.
    separator = "\n" if "\n" in str(task.failure) else "; "
    done = f"{len(task.completed_stages) + len(task.skipped_stages)}/{len(task.stages)}"
    return (
        task.status,
        done,
        task.current_stage or "-",
        separator.join(str(detail) for detail in details if detail),
    )


def _event_line(event: EventView) -> str:
    data = " ".join(
        f"{name}={as_text(value)}"
        for name, value in event.data.items()
        if name not in ("spec", "waves", "asked_at", "ended") and value is not None
    )
    time = fine_clock(event.occurred_at)
    owner = event.schedule_id or event.plan_id
    return f"{time}  {owner}  {event.type:<22}  {event.tenant or '-'}  {data}".rstrip()
