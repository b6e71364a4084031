"""The commands that show, record and forget the versions that tenants have."""

import sys
from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import Annotated

import typer

from executor.cli import options
from executor.cli.client import Client
from executor.cli.exits import Exit
from executor.cli.output import confirm, print_json, print_table, printable, stdout
from executor.domain.csv_text import csv_text
from executor.domain.errors import BadInput
from executor.domain.text import first_few
from executor.domain.view import clock, counted
from executor.versions.record import VersionState
from executor.versions.views import RecordedView, SpreadView, VersionView


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"


def versions(
    name: Annotated[str | None, typer.Argument(help="A plan's name. Omit it for every name.")] = None,
    version: Annotated[
        str | None, typer.Option("--version", metavar="V", help="List the tenants that have this version.")
    ] = None,
    tenant: Annotated[str | None, typer.Option(metavar="ID", help="List this tenant's versions.")] = None,
    state: Annotated[
        VersionState | None, typer.Option(case_sensitive=False, help="List the tenants in this state.")
    ] = None,
    behind: Annotated[
        bool, typer.Option("--behind", help="List the tenants that are not current at NAME's latest version.")
    ] = False,
    format: Annotated[
        Format, typer.Option(case_sensitive=False, help="CSV has a row for each tenant and name.")
    ] = Format.TABLE,
    json: options.Json = False,
) -> None:
    """Show which version of each plan name the tenants have."""
    with Client() as client:
        if not (json or behind) and format is Format.TABLE and (version, tenant, state) == (None, None, None):
            _print_counts(client.version_counts(name))
            return
        found = client.versions(name, version=version, tenant=tenant, state=state, behind=behind)
    if json:
        print_json(found)
    elif format is Format.CSV:
        sys.stdout.write(
            csv_text(list(VersionView.model_fields), (list(dict(row).values()) for row in found))
        )
    elif found:
        print_table(("TENANT", *VERSION_COLUMNS), ((row.tenant, *version_cells(row)) for row in found))
    else:
        stdout.print("No tenant matches.")


def record(
    name: Annotated[str, typer.Argument(help="The plan name.")],
    version: Annotated[str, typer.Argument(help="The version that the tenants have.")],
    tenant: Annotated[list[str] | None, typer.Option(metavar="ID", help="A tenant. Repeatable.")] = None,
    tenants: Annotated[
        str | None, typer.Option(metavar="FILE", help="A file of tenants. Give - to read standard input.")
    ] = None,
    replace: Annotated[
        bool,
        typer.Option(
            "--replace", help="Also for tenants that plans of this name have changed, as after a fix by hand."
        ),
    ] = False,
    id_field: options.IdField = None,
    header: options.Header = None,
    encoding: options.Encoding = None,
    reason: options.Reason = None,
    json: options.Json = False,
) -> None:
    """Record a version that tenants reached without Executor. No step runs."""
    if (given := tenants or tenant) is None or (tenants and tenant):
        raise BadInput("Give either --tenant ID or --tenants FILE.")
    with Client() as client:
        result = client.record(
            name,
            version,
            given,
            replace=replace,
            reason=reason,
            encoding=encoding,
            id_field=id_field,
            header=header,
        )
    if json:
        print_json(result)
    else:
        _print_recorded(result, replace)
    if result.kept and not result.recorded:
        raise typer.Exit(Exit.PARTIAL)


def _print_recorded(result: RecordedView, replace: bool) -> None:
    stdout.print(
        printable(
            f"Recorded version {result.version} of {result.name} for {counted(result.recorded, 'tenant')}."
        )
    )
    if result.kept:
        hint = (
            "A plan is changing"
            if replace
            else "Without --replace, it is not recorded over what plans did to"
        )
        stdout.print(printable(f"{hint} {counted(len(result.kept), 'tenant')}: {first_few(result.kept)}."))


def forget(
    tenants: Annotated[
        list[str] | None, typer.Argument(metavar="[TENANT]...", help="The tenants that have left.")
    ] = None,
    name: Annotated[
        str | None,
        typer.Option(
            "--name", metavar="NAME", help="Forget only this plan name: for these tenants, or else for all."
        ),
    ] = None,
    reason: options.Reason = None,
    yes: options.Yes = False,
    json: options.Json = False,
) -> None:
    """Forget the versions of tenants that have left. Their plans and Tasks stay."""
    if (tenants or name) and not yes and sys.stdin.isatty():
        what = "every version" if name is None else f"the version of {name}"
        whose = first_few(tenants) if tenants else "every tenant"
        confirm(f"Forget {what} for {whose}? `--behind` and `requires` then take them to have none.")
    with Client() as client:
        result = client.forget(*tenants or (), name=name, reason=reason)
    if json:
        print_json(result)
    else:
        stdout.print(f"Forgot {counted(result.records, 'record')}.")


VERSION_COLUMNS = ("NAME", "VERSION", "STATE", "CHANGED", "PLAN")


def version_cells(row: VersionView) -> tuple[str, ...]:
    plan = row.plan_id or "recorded by a person"
    if row.unfinished_version:
        plan = f"{row.unfinished_plan_id} (version {row.unfinished_version})"
    return row.name, row.version or "-", row.state, clock(row.changed_at), plan


def _print_counts(spreads: Sequence[SpreadView]) -> None:
    if spreads:
        print_table(("NAME", "VERSION", "CURRENT", "CHANGING", "PARTIAL"), _count_rows(spreads))
    else:
        stdout.print("No tenant has a version yet.")


def _count_rows(spreads: Sequence[SpreadView]) -> Iterator[tuple[str, ...]]:
    for spread in spreads:
        for row in spread.versions:
            yield spread.name, row.version or "-", *map(str, (row.current, row.changing, row.partial))
