"""Sends the requests of the user's code to the target."""

import os
from collections.abc import Mapping
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit


def call(url: str, headers: Mapping[str, str], key: str) -> int:
    """Posts a request, and returns its status, or 0 if the target hung up.

    There is no time-out, so the calling step keeps running until the request has taken effect, or
    Executor ends the step.
    """
    address, own = urlsplit(url), {"Worker": os.environ["EXECUTOR_SECRET_WORKER"], "Idempotency-Key": key}
    with closing(HTTPConnection(address.netloc)) as connection:
        try:
            connection.request("POST", address.path, headers={**headers, **own})
            return connection.getresponse().status
        except ConnectionError:
            return 0
