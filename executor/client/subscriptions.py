"""`client.subscriptions`: manages the subscriptions of `client.subscribe` and of webhooks."""

import builtins
from collections.abc import Sequence

from executor.client.actor import Actor
from executor.domain.errors import NotFound
from executor.domain.request import check_reason
from executor.events.mailbox import Mailbox
from executor.events.views import DeadEventView, SubscriptionView


class Subscriptions:
    def __init__(self, actor: Actor) -> None:
        self._actor = actor

    def get(self, name: str) -> SubscriptionView:
        """Returns how far the subscription has read, and how many events wait or have failed."""
        return self._actor.system.delivery.mailbox(name).describe()

    def dead_letters(self, name: str) -> builtins.list[DeadEventView]:
        """Returns the events that could not be delivered, the oldest first."""
        return [dead.view for dead in self._mailbox(name).dead_letters()]

    def redrive(self, name: str, *ids: str, reason: str | None = None) -> builtins.list[DeadEventView]:
        """Delivers the dead-lettered events with these ids again. Without ids, it takes all."""
        return self._clear(name, ids, reason, redrive=True)

    def drop(self, name: str, *ids: str, reason: str | None = None) -> builtins.list[DeadEventView]:
        """Discards the dead-lettered events with these ids. Without ids, it takes all."""
        return self._clear(name, ids, reason, redrive=False)

    def enable(self, name: str, *, reason: str | None = None) -> SubscriptionView:
        """Enables a webhook that a 410 answer disabled. Delivery goes on from the refused event."""
        with self._actor.audit("subscription.enable", name, reason=check_reason(reason)):
            self._mailbox(name).enable()
        return self.get(name)

    def delete(self, name: str, *, reason: str | None = None) -> SubscriptionView:
        """Deletes the subscription, with all the events that it has not handled. Returns its last state."""
        with self._actor.audit("subscription.delete", name, reason=check_reason(reason)):
            last = self.get(name)
            self._mailbox(name).delete()
        return last

    def _clear(
        self, name: str, ids: Sequence[str], reason: str | None, *, redrive: bool
    ) -> builtins.list[DeadEventView]:
        action = "subscription.redrive" if redrive else "subscription.drop"
        with self._actor.audit(action, name, ids=ids or None, reason=check_reason(reason)):
            mailbox, wanted = self._mailbox(name), set(ids)
            chosen = [dead for dead in mailbox.dead_letters() if not ids or dead.view.id in wanted]
            if missing := wanted - {dead.view.id for dead in chosen}:
                raise NotFound(f"Subscription {name} has no dead letter {min(missing)!r}.")
            mailbox.clear(chosen, redrive=redrive)
        return [dead.view for dead in chosen]

    def _mailbox(self, name: str) -> Mailbox:
        """Returns the subscription's mailbox. Raises NotFound if there is no such subscription."""
        self.get(name)
        return self._actor.system.delivery.mailbox(name)

    def list(self) -> builtins.list[SubscriptionView]:
        """Returns all subscriptions."""
        return self._actor.system.delivery.subscriptions()
