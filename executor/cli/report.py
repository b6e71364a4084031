"""`executor report`."""

import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from executor.cli import options
from executor.cli.client import Client
from executor.cli.output import has_document, printable, stderr, warn
from executor.domain.errors import BadInput, NotFound


def report(
    plan: options.Plan,
    format: Annotated[
        str | None,
        typer.Option(
            "--format",
            metavar="md|html|csv|junit",
            help="The default goes by the extension of --output, and is otherwise `md`.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write to this file, not to standard output."),
    ] = None,
    json: options.Json = False,
) -> None:
    """Write a report on a plan, to attach to a change ticket.

    It says what ran, who did what and why, and what has become of each tenant. Exits 0 however the plan went.
    """
    from executor.reports.formats import FORMATS, format_named

    output = None if str(output) == "-" else output
    chosen = FORMATS["json" if json else "md"]
    if format is not None:
        chosen = format_named(format)
        if json and chosen is not FORMATS["json"]:
            raise BadInput("Give --json or --format, not both.")
    elif output and output.suffix and not json:
        try:
            chosen = format_named(output.suffix[1:])
        except BadInput as error:
            raise BadInput(f"{output}: {error} To keep this file name, add --format.") from None
    with Client() as client:
        try:
            found = client.report(plan)
        except NotFound:
            if not os.path.isfile(plan):  # noqa: PTH113 - Path.is_file raises for a name that is too long.
                raise
            hint = f"If it is an archive, bring its plan back first: executor restore {shlex.quote(plan)}"
            raise BadInput(f"{plan} is a file, and `report` takes a plan's id or name. {hint}") from None
    # The file says that it is UTF-8, whatever the terminal's encoding is.
    content = chosen.render(found).encode()
    if output:
        _write(output, content)
        stderr.print(printable(f"Wrote the report on plan {found.plan.id} to {output}."))
    else:
        has_document.set(json)
        sys.stdout.buffer.write(content)
        sys.stdout.flush()
    if not found.final:
        warn([f"plan {found.plan.id} has not ended, so this report is not final."])


def _write(file: Path, content: bytes) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    except OSError as error:
        raise BadInput(f"{file} cannot be written: {error.strerror}") from None
