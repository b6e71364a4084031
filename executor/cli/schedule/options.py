"""Arguments and options that the schedule commands share."""

from typing import Annotated

import typer

Schedule = Annotated[str, typer.Argument(help="A schedule's id, a unique prefix of it, or its name.")]
Account = Annotated[str | None, typer.Option("--account", help="Only this account's.")]
Module = Annotated[str | None, typer.Option("--source-module", help="Only this module's.")]
Entity = Annotated[str | None, typer.Option("--source-entity-id", help="Only this entity's.")]
Limit = Annotated[int, typer.Option(min=1, max=10**9 - 1, help="How many to list.")]
