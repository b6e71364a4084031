"""Commands for tokens and the audit log."""

from typing import Annotated

import typer

from executor.access.audit import AuditEntryView
from executor.access.tokens import TokenView
from executor.cli import options
from executor.cli.client import Client
from executor.cli.exits import Exit
from executor.cli.output import complain, print_json, print_table, printable, stderr, stdout
from executor.domain.errors import BadInput
from executor.domain.values import as_text
from executor.domain.view import clock

# A line of the audit log names this many tenants. Its JSON has the others.
_TENANTS_SHOWN = 5

tokens = typer.Typer(help="Manage the tokens for the HTTP API and the dashboard.", no_args_is_help=True)

Name = Annotated[
    str, typer.Argument(metavar="NAME", help="The token's name, which the audit log shows as the caller.")
]
Reason = Annotated[str | None, typer.Option("--reason", metavar="TEXT", help="Record why, in the audit log.")]


@tokens.command()
def create(
    name: Name,
    role: Annotated[
        str,
        typer.Option(
            help="`viewer` can read. `operator` can also submit and control plans. "
            "`admin` can also manage tokens and read the audit log."
        ),
    ],
    tenant: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATTERN",
            help="Limit the token to tenants that match this pattern, such as 'eu-*'. Repeatable.",
        ),
    ] = None,
    queue: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Limit the token to Tasks on this queue. Repeatable."),
    ] = None,
    account: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Limit the token to this account's schedules. "
            "If this is its only limit, it applies to plans too.",
        ),
    ] = None,
    expires_in: Annotated[
        float | None,
        options.long_duration(
            "--expires-in", "How long the token is valid, such as 12h or 90d. By default it never expires."
        ),
    ] = None,
    reason: Reason = None,
    json: options.Json = False,
) -> None:
    """Create a token, and print it.

    The token is printed only once. Its limits do not restrict what a plan's steps do: anyone who can submit a
    plan can use the workers' secrets.
    """
    with Client() as client:
        token = client.tokens.create(
            name, role, tenants=tenant, queues=queue, account=account, expires_in=expires_in, reason=reason
        )
    if json:
        print_json(token)
    else:
        stdout.print(token.token)
        stderr.print(
            printable(f"Save this token now: it is not shown again. Role {token.role}; {_limits(token)}.")
        )


@tokens.command("list")
def list_(json: options.Json = False) -> None:
    """List the tokens' names, roles and limits."""
    with Client() as client:
        found = client.tokens.list()
    if json:
        print_json(found)
    elif found:
        print_table(("NAME", "ROLE", "CREATED", "EXPIRES", "LIMITS"), map(_token_row, found))
    else:
        stdout.print("No tokens. Next: executor token create NAME --role operator")


@tokens.command()
def revoke(name: Name, reason: Reason = None, json: options.Json = False) -> None:
    """Revoke a token at once, and end its dashboard sessions and event streams.

    This cannot be taken back, and does not ask first. Plans that the token submitted keep running.
    """
    with Client() as client:
        token = client.tokens.revoke(name, reason=reason)
    if json:
        print_json(token)
    else:
        stdout.print(printable(f"Token {name} is revoked."))


def audit(
    verify: Annotated[
        bool,
        typer.Option("--verify", help="Check that no entry has been edited or removed. Exits 1 if one has."),
    ] = False,
    against: Annotated[
        str | None,
        typer.Option(
            metavar="HASH",
            help="Verify the log, and check that it still has this hash from an earlier --verify. "
            "This detects a log that was rewritten from the start.",
        ),
    ] = None,
    plan: Annotated[
        str | None,
        typer.Option(
            "--plan",
            metavar="PLAN",
            help="List only the entries on this plan and its Tasks, even if it is gone. "
            "A name means every plan with that name.",
        ),
    ] = None,
    by: Annotated[
        str | None,
        typer.Option(metavar="CALLER", help="List only this caller's: a token's name, a user, or user@host."),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="List from this time on: 2027-03-01, '2027-03-01 09:30', or how long ago, such as 2h.",
        ),
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="List up to this time. A date includes its whole day.")
    ] = None,
    timezone: Annotated[str, typer.Option(metavar="ZONE", help="The zone of a time with no offset.")] = "UTC",
    limit: Annotated[int, typer.Option(help="How many of the latest entries to list.")] = 100,
    json: options.Json = False,
) -> None:
    """List the audit log: every change, sign-in and refused request, and who made it."""
    is_filtered = any(given is not None for given in (plan, by, since, until))
    with Client() as client:
        if verify or against is not None:
            if is_filtered:
                raise BadInput("--verify checks the whole log. Leave out --plan, --by, --since and --until.")
            _verify(client, against, json)
            return
        entries = client.audit.entries(
            limit=limit, plan=plan, by=by, since=since, until=until, timezone=timezone
        )
    if json:
        print_json(entries)
    elif entries:
        header = ("NO", "AT", "BY", "DOOR", "ACTION", "TARGET", "OUTCOME", "DETAIL")
        print_table(header, map(_audit_row, entries))
        if is_filtered and len(entries) == limit:
            stderr.print(f"These are the latest {limit:,} that match. For earlier ones, raise --limit.")
    else:
        stdout.print("No entry matches." if is_filtered else "The audit log is empty.")


def _verify(client: Client, against: str | None, json: bool) -> None:
    found = client.audit.verify(against=against)
    if json:
        print_json(found)
    elif found.faults:
        complain("\n  ".join(["The audit log is not whole:", *found.faults]))
    elif found.last_hash:
        stdout.print(
            f"The audit log is whole: {found.entries:,} entries. The hash of entry {found.last_number}:"
        )
        stdout.print(found.last_hash)
        stdout.print("Keep this hash outside Redis. Next time: executor audit --verify --against HASH")
    else:
        stdout.print("The audit log is empty.")
    if not found.intact:
        raise typer.Exit(Exit.FAILED)


def _token_row(token: TokenView) -> tuple[str, ...]:
    expires = clock(token.expires_at) if token.expires_at else "never"
    return token.name, token.role, clock(token.created_at), expires, _limits(token)


def _limits(token: TokenView) -> str:
    given = {"tenants": token.tenants, "queues": token.queues, "account": token.account and [token.account]}
    return "; ".join(f"{name} {', '.join(values)}" for name, values in given.items() if values) or "no limits"


def _audit_row(entry: AuditEntryView) -> tuple[str, ...]:
    return (
        str(entry.number),
        clock(entry.at),
        entry.by,
        entry.door,
        entry.action,
        entry.target or "-",
        entry.outcome,
        _detail(entry),
    )


def _detail(entry: AuditEntryView) -> str:
    shown = dict(entry.details)
    if isinstance(tenants := shown.get("tenants"), list) and len(tenants) > _TENANTS_SHOWN:
        shown["tenants"] = [*tenants[:_TENANTS_SHOWN], "..."]
    details = [f"{name}={as_text(value)}" for name, value in shown.items()]
    return " ".join([*details, *(entry.message or "").split()])
