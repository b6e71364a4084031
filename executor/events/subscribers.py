"""Opens subscriptions: those of callers, and those of the webhooks and notifications in the settings."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic import ValidationError

from executor.domain.errors import BadInput, NotFound
from executor.domain.events import EventType
from executor.domain.model import explain
from executor.domain.spec import RetryPolicy
from executor.domain.subscription import check_pattern, check_subscription_name
from executor.domain.values import parse_duration
from executor.events.history import History
from executor.events.mailbox import Mailbox, subscription_names
from executor.events.sender import Sender
from executor.events.subscription import Subscription
from executor.events.views import SubscriptionView
from executor.ledger.connection import Connection
from executor.ledger.plans import Plans
from executor.settings import Settings, WebhookSettings

# The prefixes of the names of the subscriptions that the settings define.
WEBHOOK, NOTIFICATION = "webhook.", "notification."
# The events that a notification may announce.
NOTIFIED_TYPES = (
    EventType.PLAN_APPROVAL_REQUESTED,
    EventType.PLAN_GATE_HELD,
    EventType.PLAN_COMPLETED,
    EventType.PLAN_FAILED,
    EventType.PLAN_CANCELLED,
    EventType.PLAN_ROLLED_BACK,
)


class Subscribers:
    def __init__(self, settings: Settings, connection: Connection) -> None:
        self._settings, self._connection = settings, connection
        self._history = History(connection, Plans(connection))

    def mailbox(self, name: str) -> Mailbox:
        # With a colon, the name could be that of another subscription's key.
        if ":" in name:
            raise NotFound(f"There is no subscription {name!r}.")
        return Mailbox(self._connection, self._history, name)

    def names(self) -> list[str]:
        return subscription_names(self._connection)

    def subscriptions(self) -> list[SubscriptionView]:
        found = []
        for name in self.names():
            with suppress(NotFound):  # The subscription has just been deleted.
                found.append(self.mailbox(name).describe())
        return found

    def subscribe(
        self,
        name: str,
        types: Collection[str],
        from_start: bool,
        retry: Mapping[str, Any],
        timeout: float | None,
    ) -> Subscription:
        try:
            policy = RetryPolicy.model_validate(dict(retry))
            timeout = None if timeout is None else parse_duration(timeout)
            for prefix in (WEBHOOK, NOTIFICATION):
                if name.startswith(prefix):
                    raise ValueError(f"names that begin with {prefix!r} are those of {prefix[:-1]}s")
            mailbox = self.mailbox(check_subscription_name(name))
            mailbox.open([check_pattern(pattern) for pattern in types], from_start=from_start)
        except ValidationError as invalid:
            raise BadInput(
                "; ".join(f"retry.{at[0]}: {message}" for at, message in explain(invalid))
            ) from None
        except ValueError as error:
            raise BadInput(str(error)) from None
        return Subscription(mailbox, policy, self._settings.lease_seconds, timeout)

    def open_webhooks(self) -> None:
        """Creates the settings' subscriptions, so that they miss no plan submitted before a worker starts."""
        for name, webhook in self._settings.webhooks.items():
            self.mailbox(WEBHOOK + name).open(webhook.types, keep=True)
        for name in self._settings.notifications:
            self.mailbox(NOTIFICATION + name).open(NOTIFIED_TYPES, keep=True)

    def webhook_senders(self) -> list[Sender]:
        """Returns threads that have not been started. Raises BadInput if a webhook's secret is unusable."""
        from executor.events.webhooks import SignedPoster
        from executor.net.http.client import HttpClient
        from executor.settings.tls import tls_of

        if not self._settings.webhooks:
            return []
        # `allowed_hosts` does not apply, because these hosts come from the settings themselves.
        http = HttpClient(tls_of(self._settings))
        return [
            Sender(
                WEBHOOK + name,
                partial(self._subscribe_webhook, name, webhook),
                SignedPoster(name, webhook, http),
            )
            for name, webhook in self._settings.webhooks.items()
            for _ in range(webhook.concurrency)
        ]

    def _subscribe_webhook(self, name: str, webhook: WebhookSettings) -> Subscription:
        mailbox = self.mailbox(WEBHOOK + name)
        mailbox.open(webhook.types)
        return Subscription(mailbox, webhook.retry, self._settings.lease_seconds, None)
