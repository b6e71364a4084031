"""The commands that show what steps have printed and returned. They change nothing."""

import sys
from collections.abc import Iterable
from json import dumps
from typing import Annotated

import typer

from executor.cli import options
from executor.cli.client import Client
from executor.cli.output import print_json, print_table, printable, stderr, stdout
from executor.domain.text import plain
from executor.status.logs import heading_of
from executor.status.views import LogEntryView


def logs(
    plan: options.Target,
    tenant: Annotated[
        str | None, typer.Option("--tenant", metavar="ID", help="The tenant whose log to print.")
    ] = None,
    stage: Annotated[
        str | None,
        typer.Option(
            "--stage",
            metavar="NAME",
            help="Print only this stage, 'preflight', or a part of a rollback such as 'undo NAME'. "
            "Without --tenant, it may be 'before', 'after' or 'finally'.",
        ),
    ] = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing until the Task ends.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Print what a Task's steps have printed, with secrets masked.

    A long log keeps its beginning and its end. With --json, each stretch of text is one line of JSON.
    """
    with Client() as client:
        entries = client.logs(plan, tenant=tenant, stage=stage, follow=follow)
        if json:
            for entry in entries:
                print_json(entry, one_line=True)
        elif not _print_log(entries):
            stderr.print(printable(f"Nothing was printed{f' in {stage}' if stage else ''}."))


def outputs(
    plan: options.Target,
    step: Annotated[
        str | None, typer.Option("--step", metavar="ID", help="List only the step with this `id`.")
    ] = None,
    tenant: options.Chosen = None,
    wave: options.Wave = None,
    json: options.Json = False,
) -> None:
    """List the outputs of the steps that have an `id`.

    Secrets are masked, and sensitive outputs are left out.
    """
    with Client() as client:
        found = client.outputs(plan, step=step, tenants=tenant, wave=wave)
    if json:
        print_json(found)
    elif found:
        rows = (
            (kept.tenant or "(plan)", kept.step, dumps(kept.output, ensure_ascii=False)) for kept in found
        )
        print_table(("TENANT", "STEP", "OUTPUT"), rows)
    else:
        stderr.print("No outputs. A step needs an `id` to keep one, and it expires after `checkpoint_ttl`.")


def _print_log(entries: Iterable[LogEntryView]) -> bool:
    """Prints each try of a step under a heading. Returns False if there was nothing to print."""
    source, last_text = None, ""
    for entry in entries:
        if entry.source is None or entry.source != source:
            _write("\n" if last_text and not last_text.endswith("\n") else "")
        if entry.source and entry.source != source:
            source = entry.source
            stdout.print(printable(f"==> {heading_of(source)}"), style="bold")
        # Workers store only plain text, but a restored archive may have any.
        _write(last_text := plain(entry.text))
    _write("\n" if last_text and not last_text.endswith("\n") else "")
    return bool(last_text or source)


def _write(text: str) -> None:
    encoding = sys.stdout.encoding
    print(text.encode(encoding, "backslashreplace").decode(encoding), end="", flush=True)
