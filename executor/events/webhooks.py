"""Sends events to the webhooks in the settings, signed by the Standard Webhooks scheme."""

import logging
import threading
import time
from base64 import b64decode
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from http import HTTPStatus

from pydantic_core import to_json
from standardwebhooks.webhooks import Webhook

from executor.domain.errors import BadInput
from executor.domain.outcomes import StepError
from executor.events.subscription import Subscription, Unwanted
from executor.events.views import EventView
from executor.net.http.client import HttpClient
from executor.net.http.messages import HttpError, NoAnswer, Request
from executor.settings import WebhookSettings

log = logging.getLogger(__name__)
_REDIRECTS = range(300, 400)
_RESTART_SECONDS = 5
_DRAIN_SECONDS = 3
# The Standard Webhooks specification allows no shorter secret.
_SECRET_BYTES = 24


def subscription_of(webhook: str) -> str:
    """Returns the name of a webhook's subscription."""
    return f"webhook.{webhook}"


class SignedPoster:
    def __init__(self, name: str, settings: WebhookSettings, http: HttpClient) -> None:
        self._settings, self._http = settings, http
        try:
            self._signers = [Webhook(key) for key in _keys_in(settings.secret)]
        except ValueError as error:
            raise BadInput(
                f"A `secret` of webhook {name} {error}. Set EXECUTOR_WEBHOOKS__{name.upper()}__SECRET. "
                "To make one: echo whsec_$(openssl rand -base64 32)"
            ) from None

    def __call__(self, event: EventView) -> None:
        """Posts one event. Errors leave out the URL, which may contain a token, and the answer's body."""
        body, now = to_json({**dict(event), "timestamp": event.occurred_at}), datetime.now(UTC)
        headers = {
            **self._settings.headers,
            "Content-Type": "application/json",
            "webhook-id": event.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": " ".join(signer.sign(event.id, now, body) for signer in self._signers),
        }
        try:
            request = Request("POST", self._settings.url, headers, body)
            response = self._http.send(request, self._settings.timeout, _REDIRECTS)
        except HttpError as error:
            cause = error.cause if isinstance(error, NoAnswer) else "its answer is too large"
            raise StepError(f"no answer: {cause}", code=error.code) from None
        if not response.ok:
            message = f"the receiver answered {response.status}"
            if response.status == HTTPStatus.GONE:
                raise Unwanted(message)
            raise StepError(message, code=f"HTTP_{response.status}", retry_after=response.retry_after)


def _keys_in(secrets: Sequence[str]) -> Iterator[bytes]:
    """Raises ValueError for a bad secret. The library would skip what is not base64, and use the rest."""
    if not secrets:
        raise ValueError("is missing")
    for secret in secrets:
        text = secret.removeprefix("whsec_").rstrip("=")
        try:
            key = b64decode(text + "=" * (-len(text) % 4), validate=True)
        except ValueError:
            raise ValueError("is not base64") from None
        if len(key) < _SECRET_BYTES:
            raise ValueError(f"has {len(key)} bytes, and needs at least {_SECRET_BYTES}")
        yield key


class WebhookSender(threading.Thread):
    """A thread outside the worker's pool, so that a receiver which hangs takes no slot from the stages."""

    def __init__(self, subscribe: Callable[[], Subscription], send: SignedPoster) -> None:
        super().__init__(name="webhook", daemon=True)
        self._subscribe, self._send, self._stopping = subscribe, send, threading.Event()
        self._subscription: Subscription | None = None

    def run(self) -> None:
        while True:
            try:
                self._subscription = self._subscribe()
                if self._stopping.is_set():
                    self.stop()
                self._subscription.run(self._send)
            except Exception as error:  # The thread must outlive any fault, as the next try may succeed.
                log.warning("A webhook is not being delivered: %s", error)
            if self._stopping.wait(_RESTART_SECONDS):
                return

    def stop(self) -> None:
        self._stopping.set()
        if self._subscription:
            self._subscription.stop(drain=True)


def drain(webhook_senders: list[WebhookSender]) -> None:
    """Stops the senders, after a short time to send what is ready.

    A worker that was started for one plan stops when that plan ends, and the plan's last events are still
    unsent.
    """
    deadline = time.monotonic() + _DRAIN_SECONDS
    for sender in webhook_senders:
        sender.stop()
    for sender in webhook_senders:
        sender.join(max(0, deadline - time.monotonic()))
