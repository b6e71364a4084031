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
            parser=options.time,
            metavar="TIME",
            help="Show the plan as it was at this time, such as 2027-01-31T14:05:00. "
            "A time with no offset is in UTC.",
        ),
    ] = None,
    repair: Annotated[
        bool,
        typer.Option(
            "--repair",
            help="Overwrite the stored state with the rebuilt state. Pause a running plan first. "
            "This cannot bring back lost outputs or journals.",
        ),
    ] = False,
    reason: options.Reason = None,
    json: options.Json = False,
) -> None:
    """Rebuild a plan's state from its events, and compare it with the stored state.

    No steps run, and nothing changes unless you add --repair. Exits 1 if the two states differ.
    """
    with Client() as client:
        found = client.replay(plan, until=until, repair=repair, reason=reason)
    if json:
        print_json(found)
    else:
        _print_replay(found)
    if not found.consistent and until is None:
        raise typer.Exit(Exit.FAILED)


def export(
    plan: options.Plan,
    format: Annotated[
        str,
        typer.Option(
            help="`jsonl` writes one event on each line. `neo4j` writes a graph for apoc.import.json."
        ),
    ] = "jsonl",
    to: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            help="Write a file for each chunk to this folder, instead of to standard output. "
            "This replaces an earlier export of the plan in the same format.",
        ),
    ] = None,
    chunk_size: Annotated[
        int, typer.Option(min=1, max=1_000_000, help="How many events go in each chunk.")
    ] = 10_000,
    json: Annotated[
        bool, typer.Option("--json", help="With --to, print the names of the files as JSON.")
    ] = False,
) -> None:
    """Write a plan's events as JSON Lines."""
    with Client() as client:
        plan_id, files = client.status(plan).id, []
        for number, rows in enumerate(client.export(plan_id, format=format, chunk_size=chunk_size), 1):
            if to is None:
                print(_json_lines(rows), end="", flush=True)
            else:
                files.append(_write(to / f"{plan_id}-{format.lower()}-{number:06}.jsonl", rows))
    if to is None:
        return
    # An earlier export with smaller chunks had more files. If they stayed, their events would be imported
    # twice.
    for stale in set(to.glob(f"{plan_id}-{format.lower()}-[0-9]*.jsonl")) - set(files):
        stale.unlink()
    if json:
        print_json(files)
    else:
        for file in files:
            stdout.print(printable(str(file)))


def archive(
    plans: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="PLAN",
            help="The plans to archive, by id or name. "
            "If you give none, every plan that has ended is archived.",
        ),
    ] = None,
    older_than: Annotated[
        float | None,
        options.long_duration(
            "--older-than", "Archive only plans that ended at least this long ago, such as 7d."
        ),
    ] = None,
    to: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            help="The folder to write to. The default is `archive` in the folder of the `home` setting.",
        ),
    ] = None,
    reason: options.Reason = None,
    json: options.Json = False,
) -> None:
    """Write ended plans to compressed files, and delete them from Redis.

    With no arguments, this archives every plan that has ended, and does not ask first. An archived plan
    cannot be retried or rolled back until you `restore` it, and its dead letters leave `dlq list`.

    Archives can contain secrets, because they include the values of Redis writes.
    """
    with Client() as client:
        found = client.archive(*plans or (), older_than=older_than, to=to, reason=reason)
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
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A file that `executor archive` wrote.")],
    reason: options.Reason = None,
    json: options.Json = False,
) -> None:
    """Bring an archived plan back into Redis, so that you can retry it or roll it back.

    If the plan is already in Redis, it stays as it is.
    """
    with Client() as client:
        report(client.restore(file, reason=reason), json)


def _json_lines(rows: Iterable[object]) -> str:
    return "".join(to_json(row, ensure_ascii=True).decode() + "\n" for row in rows)


def _write(file: Path, rows: Iterable[object]) -> Path:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(_json_lines(rows), "ascii")
    except OSError as error:
        # A partly written file could be mistaken for a whole chunk.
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
    # With --until, differences are only what has happened since. Fields other than the status would be noise.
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
