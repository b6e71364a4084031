"""Arguments and options that several commands share."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from executor.domain.errors import BadInput
from executor.domain.values import parse_duration


def _duration(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def _long_duration(text: str) -> float:
    """Parses a duration that must have a unit, because someone who types 7 means days, not seconds."""
    try:
        if (seconds := parse_duration(text)) and text.strip()[-1].isdigit():
            raise ValueError(f"give a unit, as in {text.strip()}d")
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    return seconds


def time(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise typer.BadParameter("give a time in ISO 8601, such as 2027-01-31T14:05:00Z") from None


def duration(flag: str, help: str) -> Any:
    return typer.Option(flag, parser=_duration, metavar="DURATION", help=help)


def long_duration(flag: str, help: str) -> Any:
    return typer.Option(flag, parser=_long_duration, metavar="DURATION", help=help)


PLAN_HELP = (
    "A plan's id, the id's first 6 or more characters, or its name. "
    "A name means the newest plan with that name."
)

File = Annotated[Path, typer.Argument(metavar="FILE", help="The plan file, in YAML or JSON.")]
Plan = Annotated[str, typer.Argument(metavar="PLAN", help=PLAN_HELP)]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Vars = Annotated[
    list[str] | None,
    typer.Option(
        "--var",
        metavar="KEY=VALUE",
        help="Override one of the plan's `vars`. Give a list or map as JSON. Repeatable.",
    ),
]
Tenants = Annotated[
    Path | None,
    typer.Option(
        "--tenants",
        metavar="FILE",
        help="Replace the plan's tenants with those in this file. Give - to read standard input.",
    ),
]
IdField = Annotated[
    str | None,
    typer.Option(
        "--id-field", metavar="FIELD", help="The tenant file's column or field that has each tenant's id."
    ),
]
Header = Annotated[
    bool | None,
    typer.Option(
        "--header/--no-header",
        help="Whether the tenant file's first line names its columns. With --no-header, each line is one id.",
    ),
]
Encoding = Annotated[
    str | None,
    typer.Option(
        "--encoding",
        metavar="NAME",
        help="The tenant file's encoding, such as cp1252 or utf-16. The default is UTF-8.",
    ),
]
Key = Annotated[
    str | None,
    typer.Option(
        "--key",
        metavar="KEY",
        help="An idempotency key, which makes the command safe to repeat. "
        "The same key returns the same plan, and starts nothing new.",
    ),
]
Reason = Annotated[
    str | None,
    typer.Option(
        "--reason", metavar="TEXT", help="Record why you did this, in the events and the audit log."
    ),
]
OverrideFreeze = Annotated[
    str | None,
    typer.Option(
        "--override-freeze",
        metavar="REASON",
        help="Start the plan's tenants despite the freezes that exist now. The audit log records the reason.",
    ),
]
OverrideWindow = Annotated[
    str | None,
    typer.Option(
        "--override-window",
        metavar="REASON",
        help="Start the plan's tenants outside their windows. The audit log records the reason.",
    ),
]
Target = Annotated[
    str,
    typer.Argument(
        metavar="PLAN",
        help=f"{PLAN_HELP} To select one Task, give its id, or an id from Flower.",
    ),
]
Chosen = Annotated[
    list[str] | None,
    typer.Option(
        "--tenant", metavar="ID", help="Select only this tenant's Task, not the whole plan. Repeatable."
    ),
]
Wave = Annotated[
    str | None,
    typer.Option("--wave", metavar="NAME", help="Select only this wave's Tasks, not the whole plan."),
]
Wait = Annotated[
    bool,
    typer.Option(
        "--wait", help="Wait until the work ends or needs a person. The exit code tells the outcome."
    ),
]
Yes = Annotated[
    bool,
    typer.Option("--yes", "-y", help="Do not ask for confirmation. The command asks only on a terminal."),
]
Force = Annotated[
    bool,
    typer.Option(
        "--force",
        help="Retry even if the tenant has been changed since. This can overwrite the later change.",
    ),
]
FromStart = Annotated[
    bool,
    typer.Option(
        "--from-start",
        help="Run every stage again, even those that completed. "
        "Steps get new idempotency keys, so their work is repeated.",
    ),
]
Timeout = Annotated[
    float | None,
    duration(
        "--timeout",
        "When waiting, give up after this long, such as 30s or 10m, and exit 4. "
        "Nothing is paused or cancelled.",
    ),
]


def parse_vars(pairs: list[str] | None) -> dict[str, str]:
    parsed = [pair.partition("=") for pair in pairs or []]
    for name, equals, _ in parsed:
        if not name or not equals:
            raise BadInput(f"--var takes KEY=VALUE, not {name + equals!r}.")
    return {name: value for name, _, value in parsed}
