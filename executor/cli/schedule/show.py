"""Commands that only read schedules."""

from typing import Annotated

import typer

from executor.cli import options
from executor.cli.output import print_json, print_table, stderr, stdout
from executor.cli.schedule.client import ScheduleClient
from executor.cli.schedule.options import Account, Entity, Limit, Module, Schedule
from executor.cli.schedule.view import in_zone, print_executions, report
from executor.domain.schedule.cron import zone_name
from executor.domain.schedule.expression import parse
from executor.domain.values import format_duration
from executor.schedules.views import ScheduleStatsView
from executor.schedules.wording import outcomes_in_words
from executor.schedules.words import in_words


def list_(
    status: Annotated[str | None, typer.Option(help="Only schedules with this status.")] = None,
    tag: Annotated[str | None, typer.Option(help="Only schedules with this tag.")] = None,
    name: Annotated[str | None, typer.Option(help="Only schedules with this name.")] = None,
    account: Account = None,
    source_module: Module = None,
    source_entity_id: Entity = None,
    due: Annotated[bool, typer.Option("--due", help="Only schedules that are overdue.")] = False,
    due_within: Annotated[
        float | None, options.duration("--due-within", "Only schedules due within this long, soonest first.")
    ] = None,
    limit: Limit = 100,
    json: options.Json = False,
) -> None:
    """List schedules, the newest first."""
    if due and due_within is None:
        due_within = 0
    with ScheduleClient() as client:
        found = client.schedules.list(
            status=status,
            tag=tag,
            name=name,
            account=account,
            source_module=source_module,
            source_entity_id=source_entity_id,
            due_within=due_within,
            limit=limit + 1,
        )
        if len(found) > limit:
            stderr.print(f"These are the first {limit}. --limit lists more.")
        if found or json:
            report(client, found[:limit], json)
        else:
            stdout.print("No schedule matches. `executor schedule add FILE` makes one.")


def show(schedule: Schedule, json: options.Json = False) -> None:
    """Show a schedule, with its expression in words and its next firings."""
    with ScheduleClient() as client:
        report(client, client.schedules.get(schedule), json)


def history(
    schedule: Schedule,
    limit: Limit = 100,
    before: Annotated[
        str | None, typer.Option(metavar="ID", help="Only executions older than this one.")
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Print long errors and results whole.")] = False,
    json: options.Json = False,
) -> None:
    """List a schedule's executions, the newest first."""
    with ScheduleClient() as client:
        found = client.schedules.history(schedule, limit=limit + 1, before=before)
        timezone = client.schedules.get(schedule).timezone
    if json:
        print_json(found[:limit])
    elif found:
        print_executions(found[:limit], timezone, full=full)
    else:
        stdout.print("No executions.")
    if len(found) > limit:
        last = found[limit - 1]
        stderr.print(f"Older ones: executor schedule history {last.schedule_id} --before {last.id}")


def stats(
    account: Account = None,
    source_module: Module = None,
    recalculate: Annotated[bool, typer.Option("--recalculate", help="Recalculate the sums first.")] = False,
    json: options.Json = False,
) -> None:
    """Count schedules by status and executions by outcome, for each account and each source module."""
    with ScheduleClient() as client:
        found = client.schedules.stats(account=account, source_module=source_module, recalculate=recalculate)
    if json:
        print_json(found)
        return
    rows = [
        _stats_row(account or source_module or "all", found),
        *(_stats_row(f"account {name}", view) for name, view in (found.accounts or {}).items()),
        *(_stats_row(f"module {name}", view) for name, view in (found.source_modules or {}).items()),
    ]
    print_table(("OF", "SCHEDULES", "EXECUTIONS", "SUCCESS RATE", "MEAN DURATION"), rows)


def next_(
    cron: Annotated[str, typer.Argument(help="A cron expression, in quotes.")],
    timezone: Annotated[str, typer.Option(help="The expression's time zone, such as Europe/Berlin.")] = "UTC",
    after: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Start after this time. With no offset, it is in --timezone."),
    ] = None,
    count: Annotated[int, typer.Option(help="How many firings to show.")] = 5,
    json: options.Json = False,
) -> None:
    """Show when a cron expression fires."""
    times = ScheduleClient().schedules.next(cron, timezone=timezone, after=after, count=count)
    if json:
        print_json(times)
    else:
        lines = [in_zone(time, zone_name(timezone)) for time in times] or ["It has no more firings."]
        stdout.print(in_words(parse(cron)), *lines, sep="\n")


def _stats_row(owner: str, view: ScheduleStatsView) -> tuple[str, ...]:
    return (
        owner,
        ", ".join(f"{number:,} {status.lower()}" for status, number in view.schedules.items() if number)
        or "-",
        outcomes_in_words(view.executions) if any(view.executions.values()) else "-",
        "-" if view.success_rate is None else f"{view.success_rate:.1%}",
        "-" if view.mean_duration_ms is None else format_duration(view.mean_duration_ms / 1000),
    )
