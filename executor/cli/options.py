"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from executor.domain.errors import BadInput
from executor.domain.values import parse_duration


def _duration(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


File = Annotated[Path, typer.Argument(help="A plan, in YAML or JSON.")]
Plan = Annotated[str, typer.Argument(help="A plan's id, a unique prefix of it, or its name (the newest).")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Vars = Annotated[list[str] | None, typer.Option("--var", metavar="KEY=VALUE", help="Override one of `vars`.")]
Tenants = Annotated[Path | None, typer.Option("--tenants", help="Take the tenants from this file.")]
Key = Annotated[
    str | None, typer.Option("--key", help="An idempotency key: the same key returns the same plan.")
]
Reason = Annotated[str | None, typer.Option("--reason", help="Why, for the plan's history.")]
Timeout = Annotated[
    float | None,
    typer.Option(
        "--timeout", parser=_duration, metavar="DURATION", help="Stop waiting after this long (exit 4)."
    ),
]


def parse_vars(pairs: list[str] | None) -> dict[str, str]:
    parsed = [pair.partition("=") for pair in pairs or []]
    for name, equals, _ in parsed:
        if not name or not equals:
            raise BadInput(f"--var takes KEY=VALUE, not {name + equals!r}.")
    return {name: value for name, _, value in parsed}
