"""Which idempotency keys a person's `retry` replaces.

A target may store a 5xx under the request's key, and answer every repeat with it. A new key gets past that.
But a request that has taken effect would take effect again under a new key. So a key is replaced only if no
request with it has ever succeeded or had an unknown outcome.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rejection:
    """Says that the request which failed its step certainly had no effect."""

    # The request's key, if the target answered with a failure that it may have stored.
    spent_key: str | None = None
    # The keys of the step's other requests, which have succeeded.
    kept_keys: tuple[str, ...] = ()
