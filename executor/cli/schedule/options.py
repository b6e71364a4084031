"""Arguments and options that the schedule commands share."""

from typing import Annotated

import typer

Schedule = Annotated[str, typer.Argument(help="A schedule's id, a unique prefix of it, or its name.")]
Account = Annotated[str | None, typer.Option("--account", help="Only the schedules of this account.")]
Module = Annotated[
    str | None, typer.Option("--source-module", help="Only the schedules of this source module.")
]
Entity = Annotated[
    str | None, typer.Option("--source-entity-id", help="Only the schedules of this source entity.")
]
Limit = Annotated[int, typer.Option(min=1, max=10**9 - 1, help="How many to list.")]
