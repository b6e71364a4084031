"""`executor freeze`."""

import shlex
from typing import Annotated

import typer

from executor.cli import options
from executor.cli.client import Client
from executor.cli.output import print_json, print_table, printable, stdout
from executor.domain.view import clock
from executor.windows.views import FreezeView

app = typer.Typer(help="Stop new starts in all plans, or for some tenants, for a time.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NAME", help="The freeze's name.")]
_TIMES = "Give a date, a time such as '2027-03-01 09:30', or a duration from now such as 2h."


@app.command()
def add(
    name: Name,
    reason: Annotated[
        str, typer.Option(metavar="TEXT", help="Why. Everyone whose plan the freeze stops is shown this.")
    ],
    from_: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help=f"When it begins; by default now. {_TIMES}")
    ] = None,
    until: Annotated[
        str | None,
        typer.Option(metavar="TIME", help=f"When it ends; by default only when it is lifted. {_TIMES}"),
    ] = None,
    timezone: Annotated[
        str, typer.Option(metavar="ZONE", help="The zone of times that have no offset.")
    ] = "UTC",
    tenant: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Freeze only tenants that match, such as 'eu-*'. Repeatable."),
    ] = None,
    scope: Annotated[
        str | None, typer.Option(metavar="NAME", help="Freeze only plans with this `scope`.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Add a freeze. No tenant that it covers starts, in running, scheduled or later plans.

    It holds as soon as this command returns, even if every worker is down. Tasks that have begun finish, and
    rollbacks always pass.
    """
    with Client() as client:
        freeze = client.freezes.add(
            name, reason=reason, from_=from_, until=until, timezone=timezone, tenants=tenant, scope=scope
        )
    if json:
        print_json(freeze)
        return
    since = "now" if freeze.active else clock(freeze.starts_at)
    until = clock(freeze.ends_at) if freeze.ends_at else "it is lifted"
    stdout.print(printable(f"Freeze {freeze.name} covers {_covers(freeze)}, from {since} until {until}."))
    stdout.print(printable(f"To lift it: executor freeze lift {shlex.quote(freeze.name)}"))


@app.command("list")
def list_(json: options.Json = False) -> None:
    """List the freezes that are in force or still to come."""
    with Client() as client:
        found = client.freezes.list()
    if json:
        print_json(found)
    elif found:
        print_table(("NAME", "STATE", "FROM", "UNTIL", "COVERS", "BY", "REASON"), map(_row, found))
    else:
        stdout.print("No freezes.")


@app.command()
def lift(name: Name, reason: options.Reason = None, json: options.Json = False) -> None:
    """End a freeze now, or remove one that has not begun. The Tasks that it stopped start at once."""
    with Client() as client:
        freeze = client.freezes.lift(name, reason=reason)
    if json:
        print_json(freeze)
    else:
        stdout.print(printable(f"Lifted freeze {freeze.name}."))


def _covers(freeze: FreezeView) -> str:
    tenants = f"tenants {', '.join(freeze.tenants)}" if freeze.tenants else "every tenant"
    return f"{tenants} in scope {freeze.scope}" if freeze.scope else tenants


def _row(freeze: FreezeView) -> tuple[str, ...]:
    state, until = (
        "in force" if freeze.active else "to come",
        clock(freeze.ends_at) if freeze.ends_at else "no end",
    )
    return (
        freeze.name,
        state,
        clock(freeze.starts_at),
        until,
        _covers(freeze),
        freeze.created_by,
        freeze.reason,
    )
