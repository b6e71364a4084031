"""Redis addresses: how to connect to one, how Celery spells it, and how to show it."""

import re
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import redis
from redis.backoff import ConstantBackoff
from redis.retry import Retry

from executor.domain.errors import BadInput

CONNECT_SECONDS = 2
REPLY_SECONDS = 3
_FORMS = "Give redis://HOST:PORT/DB, rediss://HOST:PORT/DB, unix:///PATH or memory://."


def normalise(url: str) -> str:
    """The URL as redis-py reads it."""
    url = re.sub(r"^redis\+socket://", "unix://", url.strip()).replace("virtual_host=", "db=")
    try:
        parts = urlsplit(url)
        redis.ConnectionPool.from_url(url).make_connection()
        # redis-py would take a mistyped database for 0.
        sound = parts.scheme == "unix" or bool(parts.hostname and re.fullmatch(r"/?\d*", parts.path))
    except (ValueError, TypeError, redis.RedisError):
        sound = False
    if not sound:
        hint = " Percent-encode special characters in a password." if "@" in url else ""
        hint += " Check the options after its '?' too." if "?" in url else ""
        raise BadInput(f"{without_password(url)} is not a Redis address. {_FORMS}{hint}")
    return url


def without_password(url: str) -> str:
    # Not by parsing: a URL that does not parse may hold a password too.
    return re.sub(r"^(\w+://)?.*@", r"\1", url, flags=re.DOTALL).partition("?")[0]


def connect(url: str, **options: Any) -> redis.Redis:
    """One retry gets past a connection that went stale. All that Executor sends is safe to repeat."""
    return redis.Redis.from_url(
        url,
        socket_connect_timeout=CONNECT_SECONDS,
        socket_timeout=REPLY_SECONDS,
        retry=Retry(ConstantBackoff(0.05), 1),
        max_connections=10_000,
        **({} if url.startswith("unix:") else {"socket_keepalive": True}),
        **options,
    )


def for_celery(url: str) -> str:
    parts = urlsplit(url)
    query = dict(parse_qsl(parts.query))
    if parts.scheme == "unix":
        query["virtual_host"] = query.pop("db", "0")
        return f"redis+socket://{parts.netloc}{parts.path}?{urlencode(query)}"
    path = f"/{query.pop('db')}" if "db" in query else parts.path
    if parts.scheme == "rediss":
        # Unlike redis-py, kombu does not check certificates unless it is told to.
        query.setdefault("ssl_cert_reqs", "required")
    return parts._replace(path=path, query=urlencode(query)).geturl()
