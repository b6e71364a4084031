"""`executor diff`."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Annotated
from unicodedata import normalize

import typer
from rich.text import Text

from executor.cli import options, selectors
from executor.cli.client import Client
from executor.cli.output import print_json, printable, printable_lines, stdout, warn
from executor.domain.errors import NotFound
from executor.domain.hook import Hook
from executor.planfile.selectors import parse_selectors
from executor.planfile.views import ChangeGroupView, ChangeView, DiffView

_GROUPS_PER_STEP = 10
_TENANTS_NAMED = 3
_VALUE_LENGTH = 300


def diff(
    file: options.File,
    var: options.Vars = None,
    tenants: options.Tenants = None,
    encoding: options.Encoding = None,
    id_field: options.IdField = None,
    header: options.Header = None,
    only: selectors.Only = None,
    exclude: selectors.Exclude = None,
    where: selectors.Where = None,
    behind: selectors.Behind = False,
    tenant: Annotated[list[str] | None, typer.Option(metavar="ID", help="Show this tenant in full.")] = None,
    all: Annotated[bool, typer.Option("--all", help="Show every group, and long values whole.")] = False,
    json: options.Json = False,
) -> None:
    """Show what a plan would write and send, with equal changes grouped. It changes nothing."""
    with Client() as client:
        found = client.diff(
            file,
            vars=options.parse_vars(var),
            tenants=tenants,
            encoding=encoding,
            id_field=id_field,
            header=header,
            **parse_selectors(only, exclude, where, behind),
        )
    warn(found.warnings)
    tenant = [normalize("NFC", id) for id in tenant or ()]
    chosen = [view for view in found.tenants if view.tenant in tenant]
    if missing := sorted(set(tenant) - {view.tenant for view in chosen}):
        raise NotFound(f"The plan has no {'selected ' * bool(found.selection)}tenant {missing[0]!r}.")
    if json:
        print_json(found.model_copy(update={"tenants": chosen}) if chosen else found)
        return
    for view in chosen:
        about = [view.tenant, view.wave and f"wave {view.wave}", view.window and f"window {view.window}"]
        stdout.print(printable(", ".join(filter(None, about))), style="bold")
        for change in view.changes:
            stdout.print(Text("\n").join(_change_lines(change, f"{change.stage}, {change.type}", None)))
    if not chosen:
        stdout.print(Text("\n").join(_grouped_lines(found, all)))


def _grouped_lines(found: DiffView, everything: bool) -> Iterator[Text]:
    if found.selection:
        yield Text(printable(f"{found.selection.text}."))
    if not found.tenants:
        return
    changed = sum(any(change.changes for change in tenant.changes) for tenant in found.tenants)
    yield Text(
        printable(
            f"{found.name} version {found.version} would act on {changed:,} of {len(found.tenants):,} tenants"
        )
    )
    length = None if everything else _VALUE_LENGTH
    yield from _hook_lines((change for change in found.hooks if change.stage == Hook.BEFORE), length)
    for (stage, type), grouped in groupby(found.groups, lambda group: (group.stage, group.type)):
        groups = list(grouped)
        yield Text(printable(f"{stage}: {type}"), "bold")
        for group in groups if everything else groups[:_GROUPS_PER_STEP]:
            yield from _change_lines(group, _tenant_names(group), length)
        if not everything and (others := groups[_GROUPS_PER_STEP:]):
            yield Text(f"  and {len(others):,} more groups; --all shows them")
    yield from _hook_lines((change for change in found.hooks if change.stage != Hook.BEFORE), length)


def _hook_lines(changes: Iterable[ChangeView], length: int | None) -> Iterator[Text]:
    for change in changes:
        yield Text(f"{change.stage}: {change.type}", "bold")
        yield from _change_lines(change, "the whole plan", length)


def _tenant_names(group: ChangeGroupView) -> str:
    more = len(group.tenants) - _TENANTS_NAMED
    return ", ".join(group.tenants[:_TENANTS_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def _change_lines(change: ChangeView, about: str, length: int | None) -> Iterator[Text]:
    from executor.steps.base import BaseStep
    from executor.steps.built_in import BUILT_IN

    def value(sign: str, text: str | None, style: str = "") -> Text:
        cut = "…" if text and length and len(text) > length else ""
        return Text(printable_lines(f"    {sign} {'(none)' if text is None else text[:length]}{cut}"), style)

    yield Text.assemble(printable(f"  {change.target}"), (printable(f"  for {about}"), "dim"))
    if not BUILT_IN.get(change.type, BaseStep).diff_compares:
        if change.new is not None:
            yield value(">", change.new)
    elif change.changes:
        yield value("-", change.current, "red")
        yield value("+", change.new, "green")
    else:
        yield value("=", change.new, "dim")
