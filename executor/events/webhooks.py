"""Sends events to the webhooks in the settings, signed by the Standard Webhooks scheme."""

from base64 import b64decode
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from http import HTTPStatus

from pydantic_core import to_json
from standardwebhooks.webhooks import Webhook

from executor.domain.errors import BadInput
from executor.domain.outcomes import StepError
from executor.events.subscription import Unwanted
from executor.events.views import EventView
from executor.net.http.client import HttpClient
from executor.net.http.messages import HttpError, NoAnswer, Request
from executor.settings import WebhookSettings

_REDIRECTS = range(300, 400)
# The Standard Webhooks specification allows no shorter secret.
_SECRET_BYTES = 24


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
