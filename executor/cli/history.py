"""Commands that replay, export, archive and restore."""

import shlex
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer
from pydantic_core import to_json

from executor.cli import options
from executor.cli.client import Client
from executor.cli.exits import Exit
from executor.cli.output import complain, print_json, print_table, printable, stdout, warn
from executor.cli.plan_view import in_words, report
from executor.domain.errors import BadInput
from executor.domain.states import PlanStatus
from executor.domain.values import as_text
from executor.domain.view import clock
from executor.replay.views import DifferenceView, ReplayView
from executor.status.counts import split_counts

_ROWS_SHOWN, _CELL_LENGTH = 50, 60


def replay(
    plan: options.Plan,
    until: Annotated[
        datetime | None,
        typer.Option(
            parser=options.time, metavar="TIME", help="As of this time, in ISO 8601. UTC by default."
        ),
    ] = None,
    repair: Annotated[bool, typer.Option("--repair", help="Swap the copy in. Not while it runs.")] = False,
    json: options.Json = False,
) -> None:
    """Rebuild a plan from its events, and compare that with what is stored. Exits 1 if they differ."""
    with Client() as client:
        found = client.replay(plan, until=until, repair=repair)
    if json:
        print_json(found)
    else:
        _print_replay(found)
    if not found.consistent and until is None:
        raise typer.Exit(Exit.FAILED)


def export(
    plan: options.Plan,
    format: Annotated[str, typer.Option(help="jsonl, or neo4j for apoc.import.json.")] = "jsonl",
    to: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="A file for each chunk, in place of standard output."),
    ] = None,
    chunk_size: Annotated[int, typer.Option(min=1, max=1_000_000, help="Events in a chunk.")] = 10_000,
    json: Annotated[bool, typer.Option("--json", help="With --to, list the files as JSON.")] = False,
) -> None:
    """Write a plan's history as JSON Lines."""
    with Client() as client:
        plan_id, files = client.status(plan).id, []
        for number, rows in enumerate(client.export(plan_id, format=format, chunk_size=chunk_size), 1):
            if to is None:
                print(_json_lines(rows), end="", flush=True)
            else:
                files.append(_write(to / f"{plan_id}-{format.lower()}-{number:06}.jsonl", rows))
    if to is None:
        return
    # Chunks that are left from an export in smaller ones would be imported twice.
    for stale in set(to.glob(f"{plan_id}-{format.lower()}-[0-9]*.jsonl")) - set(files):
        stale.unlink()
    if json:
        print_json(files)
    else:
        for file in files:
            stdout.print(printable(str(file)))


def archive(
    plans: Annotated[
        list[str] | None, typer.Argument(help="Plans. Without any, all that have ended.")
    ] = None,
    older_than: Annotated[
        float | None,
        options.long_duration("--older-than", "Only those that ended at least this long ago."),
    ] = None,
    to: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="The default is `archive` in `home`.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Move plans that have ended out of Redis, each to a compressed file."""
    with Client() as client:
        found = client.archive(*plans or (), older_than=older_than, to=to)
    moved = [view for view in found if view.file]
    warn(
        f"plan {view.id} took {view.dead_letters:,} dead letter{'s' * (view.dead_letters > 1)} with it"
        for view in moved
        if view.dead_letters
    )
    if json:
        print_json(found)
    elif moved:
        print_table(
            ("ID", "NAME", "STATUS", "FILE"),
            ((view.id, str(view.name), str(view.status), str(view.file)) for view in moved),
        )
        stdout.print(printable(f"To bring one back: executor restore {shlex.quote(moved[-1].file or '')}"))
    elif not found:
        stdout.print("No plan to archive.")
    if errors := [view.error for view in found if view.error]:
        complain("\n".join(errors))
        raise typer.Exit(Exit.FAILED)


def restore(
    file: Annotated[Path, typer.Argument(help="A file that `archive` wrote.")], json: options.Json = False
) -> None:
    """Bring an archived plan back whole. It can then be retried or rolled back."""
    with Client() as client:
        report(client.restore(file), json)


def _json_lines(rows: Iterable[object]) -> str:
    return "".join(to_json(row, ensure_ascii=True).decode() + "\n" for row in rows)


def _write(file: Path, rows: Iterable[object]) -> Path:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(_json_lines(rows), "ascii")
    except OSError as error:
        # A part of a chunk could be taken for the whole.
        with suppress(OSError):
            file.unlink()
        raise BadInput(f"{file} cannot be written: {error.strerror}") from None
    return file


def _print_replay(found: ReplayView) -> None:
    then = f" as of {clock(found.until)}" if found.until else ""
    stdout.print(printable(f"{found.name}  {found.id}  {found.status}{then}, from {found.events:,} events"))
    stdout.print(in_words(split_counts(found.counts)))
    if not found.different:
        stdout.print("The live state is the same.")
        return
    # What has happened since is no fault, and its bookkeeping would bury the point.
    shown = [
        difference for difference in found.differences if difference.field == "status" or not found.until
    ]
    header = ("NOW", "THEN") if found.until else ("LIVE", "REPLAYED")
    print_table(("TENANT", "FIELD", *header), map(_difference_row, shown[:_ROWS_SHOWN]))
    count = f"{found.different:,} difference{'s' * (found.different > 1)}"
    if found.until:
        stdout.print(f"{count} since then. --json has each Task as it was.")
    elif found.repaired:
        stdout.print(f"Repaired {count}.")
    else:
        pause = f"executor pause {found.id}; " * (found.status is PlanStatus.RUNNING)
        stdout.print(f"{count}. Next: {pause}executor replay {found.id} --repair")


def _difference_row(difference: DifferenceView) -> tuple[str, ...]:
    values = (as_text(value) for value in (difference.live, difference.replayed))
    return (
        difference.tenant or "(plan)",
        difference.field,
        *(text[:_CELL_LENGTH] + "…" * (len(text) > _CELL_LENGTH) for text in values),
    )
