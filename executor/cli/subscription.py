"""Commands for event subscriptions, including those of webhooks and notifications."""

import sys
from typing import Annotated

import typer

from executor.cli import options
from executor.cli.client import Client
from executor.cli.output import confirm, print_json, print_table, printable, stdout
from executor.domain.subscription import disabled_notice
from executor.domain.view import clock
from executor.events.views import DeadEventView
from executor.settings import Settings

app = typer.Typer(help="Manage event subscriptions, webhooks and notifications.", no_args_is_help=True)

Name = Annotated[
    str,
    typer.Argument(
        metavar="NAME",
        help="The subscription's name, such as `billing`, `webhook.ops` or `notification.ops`.",
    ),
]
Ids = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="ID",
        help="The ids of events, as `subscription dead` prints them. If you give none, all are selected.",
    ),
]
_NUMBERS = ("behind", "waiting", "delivered", "retried", "dead_letters", "missed")


@app.command("list")
def list_(json: options.Json = False) -> None:
    """List the subscriptions, and how far behind each one is."""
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
    """List a subscription's dead letters: the events that ran out of retries."""
    with Client() as client:
        letters = client.subscriptions.dead_letters(name)
    _report(letters, json, f"Next: executor subscription redrive {name}")


@app.command()
def redrive(name: Name, ids: Ids = None, reason: options.Reason = None, json: options.Json = False) -> None:
    """Deliver a subscription's dead letters again."""
    with Client() as client:
        _report(
            client.subscriptions.redrive(name, *ids or (), reason=reason),
            json,
            "These events will be delivered again.",
        )


@app.command()
def drop(name: Name, ids: Ids = None, reason: options.Reason = None, json: options.Json = False) -> None:
    """Discard a subscription's dead letters, so that they are never delivered.

    With no ids, this discards all of them. It cannot be taken back, and does not ask first.
    """
    with Client() as client:
        _report(
            client.subscriptions.drop(name, *ids or (), reason=reason),
            json,
            "These events are dropped, and will not be delivered.",
        )


@app.command()
def enable(name: Name, reason: options.Reason = None, json: options.Json = False) -> None:
    """Enable a webhook that was disabled because its receiver answered 410.

    Fix the receiver first. The events that have been waiting are then sent.
    """
    with Client() as client:
        enabled = client.subscriptions.enable(name, reason=reason)
    if json:
        print_json(enabled)
    else:
        stdout.print(printable(f"Subscription {name} is enabled."))


@app.command("test")
def try_out(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A name under `[notifications]`.")],
    json: options.Json = False,
) -> None:
    """Send a test message to a notification's URL.

    The message is sent from this process, with its settings. It needs no Redis and no worker.
    """
    from executor.notifications.notification import send_test

    service = send_test(Settings.load(), name)
    if json:
        print_json({"name": name, "service": service})
    else:
        stdout.print(printable(f"A test message was sent through {service}."))


@app.command()
def delete(
    name: Name, reason: options.Reason = None, yes: options.Yes = False, json: options.Json = False
) -> None:
    """Delete a subscription, with its undelivered events and dead letters.

    This cannot be taken back. To remove a webhook or a notification, delete it from the settings too.
    """
    with Client() as client:
        if not yes and sys.stdin.isatty():
            subscription = client.subscriptions.get(name)
            behind = subscription.behind + subscription.waiting
            confirm(
                f"Delete subscription {name} ({behind:,} behind, {subscription.dead_letters:,} dead)? "
                "Those events will never be delivered."
            )
        deleted = client.subscriptions.delete(name, reason=reason)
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
