"""`executor verify`."""

import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Annotated

import typer
from rich.text import Text

from executor.cli import options
from executor.cli.client import Client
from executor.cli.exits import Exit
from executor.cli.output import print_json, print_table, printable, stderr, warn
from executor.domain.view import counted
from executor.verify.views import VerificationView, VerifiedTenantView, VerifyResult

_LOG_SECONDS = 5
_FAULTS = (VerifyResult.DIFFERS, VerifyResult.UNKNOWN)


def verify(
    plan: options.Target,
    tenant: options.Chosen = None,
    wave: options.Wave = None,
    timeout: Annotated[
        float | None,
        options.duration("--timeout", "Stop after this long, and exit 4. Tenants not reached are unknown."),
    ] = None,
    json: options.Json = False,
) -> None:
    """Read each completed tenant's writes again, and repeat its last check. It changes nothing.

    A name covers every tenant that has its newest plan's version. An id covers one plan.

    It exits 1 if a tenant differs or is unknown. The JSON serves as a tenant list for the repair.
    """
    seen: list[VerificationView] = []
    waiting_for = None
    # A custom step may run in this process, and what it prints must stay out of the JSON.
    with Client() as client, _progress() as show, redirect_stdout(sys.stderr):

        def watch(progress: VerificationView) -> None:
            nonlocal waiting_for
            seen[:] = [progress]
            if not progress.ended:
                waiting_for = progress.waiting_for
                show(_line(progress))

        found = client.verify(plan, tenants=tenant or None, wave=wave, timeout=timeout, watch=watch)
        (last,) = seen
    if json:
        print_json(found)
        warn(_renamed_fields(found))
    else:
        print_table(
            ["TENANT", "RESULT", "DETAIL"], [[each.tenant, each.result, each.detail] for each in found]
        )
    others = f", with {counted(len(last.other_plan_ids), 'older plan')}" if last.other_plan_ids else ""
    stderr.print(f"{_line(last)}. The plan is {last.plan_id}{others}.")
    if last.not_completed:
        stderr.print(f"It left out {counted(last.not_completed, 'tenant')} that had not completed.")
    if last.pending:
        why = f", because {waiting_for}" if waiting_for else ""
        stderr.print(printable(f"It stopped with no result for {counted(last.pending, 'tenant')}{why}."))
        raise typer.Exit(Exit.TIMED_OUT)
    raise typer.Exit(Exit.FAILED if any(each.result in _FAULTS for each in found) else Exit.DONE)


def _line(progress: VerificationView) -> str:
    counts = ", ".join(f"{count:,} {result}" for result, count in progress.counts.items() if count)
    done = f"Verified {progress.total - progress.pending:,} of {counted(progress.total, 'tenant')}"
    waits = f"; waiting: {progress.waiting_for}" if progress.waiting_for else ""
    return printable(f"{done}{counts and f': {counts}'}{waits}")


def _renamed_fields(found: Sequence[VerifiedTenantView]) -> list[str]:
    names = {name for each in found for name in each.model_extra or ()}
    return [
        f"In this list, `{name}` is the verification's. The tenants' own is `source_{name}`."
        for name in VerifiedTenantView.model_fields
        if f"source_{name}" in names
    ]


@contextmanager
def _progress() -> Iterator[Callable[[str], None]]:
    """Shows a line on standard error. A terminal is redrawn, and a log gets a line now and then."""
    from rich.live import Live

    if stderr.is_terminal and not stderr.is_dumb_terminal:
        with Live(console=stderr, transient=True, auto_refresh=False, redirect_stdout=False) as screen:
            yield lambda line: screen.update(Text(line), refresh=True)
        return
    last_line, last_time = "", -math.inf

    def log(line: str) -> None:
        nonlocal last_line, last_time
        if line != last_line and time.monotonic() - last_time >= _LOG_SECONDS:
            last_line, last_time = line, time.monotonic()
            stderr.print(line)

    yield log
