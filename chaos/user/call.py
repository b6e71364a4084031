"""How the user's code reaches the target."""

import os
from collections.abc import Mapping
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit


def call(url: str, headers: Mapping[str, str], key: str) -> int:
    """The status, or 0 for a hang-up. It has no time-out, so the caller is at work until the effect lands."""
    address, own = urlsplit(url), {"Worker": os.environ["EXECUTOR_SECRET_WORKER"], "Idempotency-Key": key}
    with closing(HTTPConnection(address.netloc)) as connection:
        try:
            connection.request("POST", address.path, headers={**headers, **own})
            return connection.getresponse().status
        except ConnectionError:
            return 0
