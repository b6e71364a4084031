"""Prints schedules and executions for people to read."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from rich.text import Text

from executor.cli.output import print_json, print_table, printable, stderr, stdout, styled, warn
from executor.cli.schedule.client import ScheduleClient
from executor.domain.states import ScheduleStatus
from executor.domain.text import abridged
from executor.domain.values import as_text, format_duration
from executor.domain.view import clock
from executor.schedules import wording
from executor.schedules.views import ExecutionView, ScheduleView

_CELL_LENGTH = 200


def in_zone(time: datetime, timezone: str) -> str:
    local = f"{wording.in_zone(time, timezone):%a %Y-%m-%d %H:%M:%S %Z}"
    return local if timezone == "UTC" else f"{local}  ({clock(time)})"


def _clock_in(time: datetime, timezone: str) -> str:
    """Formats a time for a table: in UTC, and then in the schedule's zone if that is another."""
    local = "" if timezone == "UTC" else f" ({wording.in_zone(time, timezone):%a %H:%M %Z})"
    return clock(time) + local


def as_list(found: ScheduleView | list[ScheduleView]) -> list[ScheduleView]:
    return found if isinstance(found, list) else [found]


def report(client: ScheduleClient, found: ScheduleView | list[ScheduleView], json: bool) -> None:
    """Prints one schedule in full, or a list as a table. Warns if they cannot fire for lack of a beat."""
    if json:
        print_json(found)
    elif isinstance(found, list):
        print_schedules(found)
    else:
        stdout.print(Text.assemble(printable(f"{found.name}  {found.id}  "), styled(found.status)))
        for label, text in _facts(found):
            if text:
                stdout.print(printable(f"{label:<10}{text}"))
    if any(schedule.next_runs for schedule in as_list(found)) and not client.has_beat():
        warn(["no beat is running, so nothing fires. Start one with `executor beat` or `executor up`."])


def print_schedules(schedules: Sequence[ScheduleView]) -> None:
    has_sources = any(map(_source, schedules))
    rows = (
        (
            schedule.id,
            schedule.name,
            *([_source(schedule) or "-"] if has_sources else []),
            schedule.status,
            _clock_in(schedule.next_run_at, schedule.timezone) if schedule.next_run_at else "-",
            schedule.last_status or "-",
            f"{schedule.cron} ({schedule.timezone})",
        )
        for schedule in schedules
    )
    print_table(("ID", "NAME", *(["SOURCE"] if has_sources else []), "STATUS", "NEXT", "LAST", "CRON"), rows)


def print_executions(executions: Sequence[ExecutionView], timezone: str, *, full: bool) -> None:
    """Prints a table. Without `full`, long errors and results are shortened."""
    rows = (
        (
            execution.id,
            _clock_in(execution.scheduled_for, timezone),
            execution.status,
            "-" if execution.duration_ms is None else format_duration(execution.duration_ms / 1000),
            str(execution.retry_count),
            "; ".join(filter(None, _details(execution, timezone, full))),
        )
        for execution in executions
    )
    print_table(("ID", "SCHEDULED FOR", "STATUS", "TOOK", "RETRIES", "DETAIL"), rows)
    if not full and any(len(_outcome(execution)) > _CELL_LENGTH for execution in executions):
        stderr.print("Some details are shortened. --full prints them whole.")


def _details(execution: ExecutionView, timezone: str, full: bool) -> Iterator[str]:
    if execution.manual:
        yield "triggered"
    if (firings := wording.several_firings(execution)) and execution.scheduled_until:
        yield f"{firings}, to {_clock_in(execution.scheduled_until, timezone)}"
    if execution.next_retry_at:
        yield f"again at {_clock_in(execution.next_retry_at, timezone)}"
    if execution.plan_id and execution.plan_id not in (execution.error or ""):
        yield f"plan {execution.plan_id}"
    if full:
        yield _outcome(execution)
    else:
        yield abridged(execution.error, _CELL_LENGTH) if execution.error else _shortened(_outcome(execution))


def _outcome(execution: ExecutionView) -> str:
    if execution.error:
        return execution.error
    return "" if execution.plan_id or execution.result is None else as_text(execution.result)


def _shortened(value: object) -> str:
    text = as_text(value)
    return text if len(text) <= _CELL_LENGTH else f"{text[:_CELL_LENGTH]}..."


def _source(schedule: ScheduleView) -> str:
    return "/".join(filter(None, (schedule.account, schedule.source_module, schedule.source_entity_id)))


def _facts(schedule: ScheduleView) -> Iterator[tuple[str, str | None]]:
    if schedule.status is not ScheduleStatus.ACTIVE:
        why = schedule.reason or "no reason was given"
        if schedule.status in (ScheduleStatus.PAUSED, ScheduleStatus.FAILED):
            why += f"; next: executor schedule resume {schedule.id}"
        yield "Why", why
    yield "About", schedule.description
    yield "Source", _source(schedule)
    yield "Tags", ", ".join(schedule.tags)
    yield "When", f"{schedule.cron_in_words} ({schedule.cron}, {schedule.timezone})"
    for label, date in (("From", schedule.start_date), ("Until", schedule.end_date)):
        yield label, in_zone(date, schedule.timezone) if date else None
    for index, time in enumerate(schedule.next_runs):
        yield "" if index else "Next", in_zone(time, schedule.timezone)
    yield "Runs", _work(schedule)
    if schedule.plan and schedule.plan.files:
        yield "Copied", f"{', '.join(schedule.plan.files)}; after an edit, add the schedule again"
    yield "Payload", None if schedule.payload == {} else _shortened(schedule.payload)
    yield "Policy", ", ".join(_policy(schedule))
    yield "So far", ", ".join(_activity(schedule))
    yield "Waiting", schedule.waiting_for


def _work(schedule: ScheduleView) -> str:
    if schedule.plan:
        name, count = schedule.plan.name, schedule.plan.tenants
        tenants = (
            "the tenants that its URL gives then" if count is None else f"{count:,} tenant{'s' * (count > 1)}"
        )
        return f"the plan {name}, for {tenants}"
    if task := schedule.task:
        app = f" of the app {task.app}" if task.app else ""
        return f"the task {task.name}{app}" + (f", on the queue {task.queue}" if task.queue else "")
    return "only the event ScheduleTaskExecuted"


def _policy(schedule: ScheduleView) -> Iterator[str]:
    yield f"overlap {schedule.overlap}, missed {schedule.missed}"
    yield f"catch_up {format_duration(schedule.catch_up)}"
    if schedule.plan or schedule.task:
        yield f"max_retries {schedule.retry.max_retries}"
    if schedule.timeout is not None:
        yield f"timeout {format_duration(schedule.timeout)}"
    for name in ("priority", "max_executions", "max_consecutive_failures"):
        if value := getattr(schedule, name):
            yield f"{name} {value}"


def _activity(schedule: ScheduleView) -> Iterator[str]:
    if any(schedule.executions.values()):
        yield wording.outcomes_in_words(schedule.executions)
    if schedule.open_executions:
        yield f"{schedule.open_executions} not ended"
    if schedule.last_run_at:
        yield f"last started at {_clock_in(schedule.last_run_at, schedule.timezone)}"
    if schedule.last_status:
        yield f"last outcome {schedule.last_status}"
    if schedule.consecutive_failures > 1:
        yield f"{schedule.consecutive_failures:,} failed in a row"
