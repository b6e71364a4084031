"""`executor gates`."""

from datetime import datetime
from typing import Annotated

import typer

from executor.access.gates import LOOKS
from executor.cli import options
from executor.cli.client import Client
from executor.cli.gate_view import print_history
from executor.cli.output import print_json, stderr
from executor.domain.errors import BadInput


def gates(
    plan: options.Target,
    wave: Annotated[
        str | None, typer.Option("--wave", metavar="NAME", help="Show only this wave's gates.")
    ] = None,
    limit: Annotated[int, typer.Option("--limit", metavar="N", help="The most looks for each gate.")] = LOOKS,
    before: Annotated[
        str | None, typer.Option("--before", metavar="TIME", help="Show the looks before this time.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Show the gates of each wave, and what their looks have found."""
    try:
        until = None if before is None else datetime.fromisoformat(before)
    except ValueError:
        raise BadInput("--before takes a time such as 2026-03-01T02:00:00Z.") from None
    with Client() as client:
        found = client.gates(plan, wave=wave, limit=limit, before=until)
    if json:
        print_json(found)
    elif found:
        print_history(found)
    else:
        stderr.print(f"The {'plan' if wave is None else 'wave'} has no gates.")
