"""Commands for subscriptions, those of webhooks included."""

import sys
from typing import Annotated

import typer

from executor.cli import options
from executor.cli.client import Client
from executor.cli.output import confirm, print_json, print_table, printable, stdout
from executor.domain.subscription import disabled_notice
from executor.domain.view import clock
from executor.events.views import DeadEventView

app = typer.Typer(help="Subscriptions to events, and webhooks.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="A subscription. A webhook's is webhook.NAME.")]
Ids = Annotated[list[str] | None, typer.Argument(help="Events' ids. Without any, all.")]
_NUMBERS = ("behind", "waiting", "delivered", "retried", "dead_letters", "missed")


@app.command("list")
def list_(json: options.Json = False) -> None:
    """List them, with how far behind each is."""
    with Client() as client:
        found = client.subscriptions.list()
    if json:
        print_json(found)
    elif found:
        rows = (
            (
                subscription.name,
                *(f"{getattr(subscription, name):,}" for name in _NUMBERS),
                ",".join(subscription.types) or "all",
            )
            for subscription in found
        )
        print_table(("NAME", *map(str.upper, _NUMBERS), "TYPES"), rows)
        for subscription in found:
            if subscription.disabled:
                stdout.print(
                    printable(disabled_notice(subscription.name, subscription.disabled)), style="red"
                )
    else:
        stdout.print("No subscriptions.")


@app.command()
def dead(name: Name, json: options.Json = False) -> None:
    """List the events that it has given up on."""
    with Client() as client:
        letters = client.subscriptions.dead_letters(name)
    _report(letters, json, f"Next: executor subscription redrive {name}")


@app.command()
def redrive(name: Name, ids: Ids = None, json: options.Json = False) -> None:
    """Deliver dead-lettered events again."""
    with Client() as client:
        _report(client.subscriptions.redrive(name, *ids or ()), json, "These will be delivered again.")


@app.command()
def drop(name: Name, ids: Ids = None, json: options.Json = False) -> None:
    """Forget dead-lettered events."""
    with Client() as client:
        _report(client.subscriptions.drop(name, *ids or ()), json, "These are dropped.")


@app.command()
def enable(name: Name, json: options.Json = False) -> None:
    """Go on with a webhook that its receiver's 410 has disabled."""
    with Client() as client:
        enabled = client.subscriptions.enable(name)
    if json:
        print_json(enabled)
    else:
        stdout.print(printable(f"Subscription {name} is enabled."))


@app.command()
def delete(name: Name, yes: options.Yes = False, json: options.Json = False) -> None:
    """Delete it, with all that it has not handled."""
    with Client() as client:
        if not yes and sys.stdin.isatty():
            subscription = client.subscriptions.get(name)
            behind = subscription.behind + subscription.waiting
            confirm(f"Delete subscription {name} ({behind:,} behind, {subscription.dead_letters:,} dead)?")
        deleted = client.subscriptions.delete(name)
    if json:
        print_json(deleted)
    else:
        stdout.print(printable(f"Subscription {name} is deleted."))


def _report(letters: list[DeadEventView], json: bool, last_line: str) -> None:
    if json:
        print_json(letters)
    elif letters:
        rows = (
            (
                letter.id,
                letter.event.type,
                letter.tenant or "-",
                clock(letter.failed_at),
                str(letter.attempts),
                letter.code,
                letter.message,
            )
            for letter in letters
        )
        print_table(("ID", "TYPE", "TENANT", "FAILED", "ATTEMPTS", "CODE", "MESSAGE"), rows)
        stdout.print(printable(last_line))
    else:
        stdout.print("No dead letters.")
