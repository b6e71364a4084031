"""Schedules and executions, for people."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from rich.text import Text

from executor.cli.output import print_json, print_table, printable, stdout, styled, warn
from executor.cli.schedule.client import ScheduleClient
from executor.domain import limits
from executor.domain.states import ScheduleStatus
from executor.domain.values import as_text, format_duration
from executor.domain.view import clock
from executor.schedules.views import ExecutionView, ScheduleView

_CELL = 200


def in_zone(time: datetime, timezone: str) -> str:
    local = f"{time.astimezone(ZoneInfo(timezone)):%a %Y-%m-%d %H:%M:%S %Z}"
    return local if timezone == "UTC" else f"{local}  ({clock(time)})"


def each(found: ScheduleView | list[ScheduleView]) -> list[ScheduleView]:
    return found if isinstance(found, list) else [found]


def report(client: ScheduleClient, found: ScheduleView | list[ScheduleView], json: bool) -> None:
    if json:
        print_json(found)
    elif isinstance(found, list):
        print_schedules(found)
    else:
        stdout.print(Text.assemble(printable(f"{found.name}  {found.id}  "), styled(found.status)))
        for label, text in _facts(found):
            if text:
                stdout.print(printable(f"{label:<10}{text}"))
    if any(schedule.next_runs for schedule in each(found)) and not client.has_beat():
        warn(["no beat is running, so nothing fires. Start one with `executor beat` or `executor up`."])


def print_schedules(schedules: Sequence[ScheduleView]) -> None:
    sourced = any(map(_source, schedules))
    rows = (
        (
            it.id,
            it.name,
            *([_source(it) or "-"] if sourced else []),
            it.status,
            clock(it.next_run_at) if it.next_run_at else "-",
            it.last_status or "-",
            f"{it.cron} ({it.timezone})",
        )
        for it in schedules
    )
    print_table(("ID", "NAME", *(["SOURCE"] if sourced else []), "STATUS", "NEXT", "LAST", "CRON"), rows)


def print_executions(executions: Iterable[ExecutionView]) -> None:
    rows = (
        (
            it.id,
            clock(it.scheduled_for),
            it.status,
            "-" if it.duration_ms is None else format_duration(it.duration_ms / 1000),
            str(it.retry_count),
            "; ".join(filter(None, _details(it))),
        )
        for it in executions
    )
    print_table(("ID", "SCHEDULED FOR", "STATUS", "TOOK", "RETRIES", "DETAIL"), rows)


def _details(it: ExecutionView) -> Iterator[str]:
    if it.manual:
        yield "triggered"
    if it.scheduled_until and it.scheduled_until > it.scheduled_for:
        count = f"{it.firings:,}" if it.firings else f"over {limits.SKIPS_COUNTED}"
        yield f"{count} firings, to {clock(it.scheduled_until)}"
    if it.next_retry_at:
        yield f"again at {clock(it.next_retry_at)}"
    if it.error:
        yield _short(it.error)
    elif it.plan_id:
        yield f"plan {it.plan_id}"
    elif it.result is not None:
        yield _short(it.result)


def _short(value: object) -> str:
    text = as_text(value)
    return text if len(text) <= _CELL else f"{text[:_CELL]}..."


def _source(it: ScheduleView) -> str:
    return "/".join(filter(None, (it.account, it.source_module, it.source_entity_id)))


def _facts(it: ScheduleView) -> Iterator[tuple[str, str | None]]:
    if it.status is not ScheduleStatus.ACTIVE:
        why = it.reason or "no reason was given"
        if it.status in (ScheduleStatus.PAUSED, ScheduleStatus.FAILED):
            why += f"; next: executor schedule resume {it.id}"
        yield "Why", why
    yield "About", it.description
    yield "Source", _source(it)
    yield "Tags", ", ".join(it.tags)
    yield "When", f"{it.cron_in_words} ({it.cron}, {it.timezone})"
    for label, date in (("From", it.start_date), ("Until", it.end_date)):
        yield label, in_zone(date, it.timezone) if date else None
    for index, time in enumerate(it.next_runs):
        yield "" if index else "Next", in_zone(time, it.timezone)
    yield "Runs", _work(it)
    if it.plan and it.plan.files:
        yield "Copied", f"{', '.join(it.plan.files)}; after an edit, add the schedule again"
    yield "Payload", None if it.payload == {} else _short(it.payload)
    yield "Policy", ", ".join(_policy(it))
    yield "So far", ", ".join(_record(it))
    yield "Waits for", it.waiting_for


def _work(it: ScheduleView) -> str:
    if it.plan:
        count = it.plan.tenants
        tenants = (
            "the tenants that its URL gives then" if count is None else f"{count:,} tenant{'s' * (count > 1)}"
        )
        return f"the plan {it.plan.name}, for {tenants}"
    if it.task:
        return f"the task {it.task.name}, on the queue {it.task.queue}"
    return "only the event ScheduleTaskExecuted"


def _policy(it: ScheduleView) -> Iterator[str]:
    yield f"overlap {it.overlap}, missed {it.missed}, catch_up {format_duration(it.catch_up)}"
    if it.plan or it.task:
        yield f"max_retries {it.retry.max_retries}"
    if it.timeout is not None:
        yield f"timeout {format_duration(it.timeout)}"
    for name in ("priority", "max_executions", "max_consecutive_failures"):
        if value := getattr(it, name):
            yield f"{name} {value}"


def _record(it: ScheduleView) -> Iterator[str]:
    if it.last_run_at:
        yield f"{it.execution_count:,} started, the last at {clock(it.last_run_at)}"
    if it.open_executions:
        yield f"{it.open_executions} not ended"
    if it.last_status:
        yield f"last outcome {it.last_status}"
    if it.consecutive_failures > 1:
        yield f"{it.consecutive_failures:,} failed in a row"
