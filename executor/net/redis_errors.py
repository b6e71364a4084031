"""Recognises the errors of Redis that are temporary, such as LOADING or OOM."""

import re

import redis

# The code comes first in the reply, unless a pipeline, a transaction or a script on Redis 6 has prefixed it.
_TEMPORARY = re.compile(
    r"(?:^|: -?)(OOM|MISCONF|LOADING|READONLY|BUSY|MASTERDOWN|NOREPLICAS|UNBLOCKED|TRYAGAIN|NOSCRIPT) "
)


def passing_code(error: redis.RedisError) -> str | None:
    """Returns the error's code if it is a temporary one, and otherwise None."""
    found = _TEMPORARY.match(f"{error.status_code} ") or _TEMPORARY.search(str(error))
    return found[1] if found else None


def is_transient(error: redis.RedisError) -> bool:
    return isinstance(error, redis.ConnectionError | redis.TimeoutError) or passing_code(error) is not None
