"""The options that narrow a plan's tenants, and what a command prints when nothing is behind."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from executor.cli.output import print_json, printable, stdout
from executor.planfile.selectors import NothingBehind

Only = Annotated[
    list[str] | None,
    typer.Option(
        "--only",
        metavar="ID,ID",
        help="Take only these tenants. Put an id that has a comma in double quotes. Repeatable.",
    ),
]
Exclude = Annotated[
    list[str] | None, typer.Option("--exclude", metavar="ID,ID", help="Leave out these tenants. Repeatable.")
]
Where = Annotated[
    list[str] | None,
    typer.Option(
        "--where",
        metavar="FIELD=VALUE",
        help="Take only the tenants with this value, ignoring case. Repeatable, and all must hold.",
    ),
]
Behind = Annotated[
    bool,
    typer.Option(
        "--behind",
        help="Take only the tenants that are not at this plan's version. Exits 0 if there are none.",
    ),
]


@contextmanager
def unless_nothing_is_behind(json: bool) -> Iterator[None]:
    """Ends the command as a success if the block makes no plan because no tenant needs it."""
    try:
        yield
    except NothingBehind as nothing:
        if json:
            print_json(nothing.result)
        else:
            stdout.print(printable(str(nothing)))
        raise typer.Exit from None
