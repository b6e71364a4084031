"""Redis URLs: how to check one, connect to it, spell it for Celery, and show it without its password."""

import re
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

import redis
from redis.backoff import ConstantBackoff
from redis.connection import parse_url
from redis.retry import Retry

from executor.domain.errors import BadInput
from executor.net.failover import TcpConnection, TlsConnection, UnixConnection
from executor.net.redis_options import fault_of, for_connecting
from executor.net.sentinel.connection import PrimaryConnection, TlsPrimaryConnection
from executor.net.sentinel.url import SentinelUrl, shown

CONNECT_SECONDS = 2
REPLY_SECONDS = 3
_FORMS = "Give redis://HOST:PORT/DB, rediss://HOST:PORT/DB, unix:///PATH or memory://."
_SENTINEL_FORM = "Give redis+sentinel://HOST:PORT,HOST:PORT/PRIMARY_NAME/DB, or rediss+sentinel:// for TLS."
_CONNECTIONS = {"redis": TcpConnection, "rediss": TlsConnection, "unix": UnixConnection}


def normalise(url: str) -> str:
    """Returns the URL as redis-py spells it. Accepts Celery's spellings too. Raises BadInput."""
    url = re.sub(r"^[\w+]+://", lambda scheme: scheme[0].lower(), url.strip())
    address, mark, query = re.sub(r"^(redis\+)?socket://", "unix://", url).partition("?")
    if not _is_address(address):
        hint = " Percent-encode special characters in a password." if "@" in url else ""
        forms = _SENTINEL_FORM if "sentinel" in url.partition(":")[0] or "," in url else _FORMS
        raise BadInput(f"{without_password(url)} is not a Redis address. {forms}{hint}")
    query = "&".join(map(_respelt, query.split("&")))
    after_password = False
    for name, value in parse_qsl(query, keep_blank_values=True):
        # An odd name, or a bad option just after a password, is probably the rest of that password. The
        # message must not show it.
        fault = fault_of(name, value, address.partition(":")[0])
        if not name.isidentifier() or "#" in query or (fault and after_password):
            raise BadInput(
                f"{without_password(url)} is not a Redis address. Give NAME=VALUE&NAME=VALUE after its '?'. "
                "Percent-encode special characters in a password."
            )
        if fault:
            raise BadInput(f"In {without_password(url)}, the option {name} {fault}.")
        after_password = name.endswith("password")
    return address + mark + query


def _respelt(option: str) -> str:
    name, equals, value = option.partition("=")
    if name == "ssl_cert_reqs":
        value = value.lower().removeprefix("cert_")
    return ("db" if name == "virtual_host" else name) + equals + value.replace("@", "%40")


def _is_address(address: str) -> bool:
    try:
        if sentinels := SentinelUrl.parse(address):
            _check_hosts(*(host for host, _ in sentinels.hosts))
            return True
        parts = urlsplit(address)
        redis.ConnectionPool.from_url(address).make_connection()
        _check_hosts(parts.hostname or "")
    except (ValueError, TypeError, redis.RedisError):
        return False
    if parts.scheme == "unix":
        return bool(parts.path)
    # redis-py would treat a mistyped database number as 0.
    return bool(parts.hostname and re.fullmatch(r"/?\d*", parts.path))


def _check_hosts(*hosts: str) -> None:
    """Raises ValueError for a name like `a..b`. A socket would raise it later, and redis-py not catch it."""
    for host in hosts:
        host.encode("idna")


def without_password(url: str) -> str:
    # The URL is not parsed, because one that does not parse may contain a password too.
    scheme = found[0] if (found := re.match(r"[\w+]+://", url)) else ""
    login, _, address = url.removeprefix(scheme).rpartition("@")
    # The last @ may be inside a password among the options. The rest of that password then follows it.
    return scheme + ("…" if re.search(r"[?&]\w+=", login) else re.split(r"[?&]", address)[0])


def options_of(url: str) -> dict[str, Any]:
    """Returns redis-py's arguments for a pool. The ledger, steps, broker and result store all use them."""
    scheme = url.partition(":")[0]
    defaults = {"db": 0, "socket_connect_timeout": CONNECT_SECONDS, "socket_timeout": REPLY_SECONDS}
    if scheme != "unix":
        defaults["socket_keepalive"] = True
    if sentinels := SentinelUrl.parse(url):
        kind = TlsPrimaryConnection if sentinels.tls else PrimaryConnection
        given = {**sentinels.options, "sentinels": sentinels, "connection_class": kind}
    else:
        given = parse_url(url) | {"connection_class": _CONNECTIONS[scheme]}  # type: ignore[no-untyped-call]
    return defaults | for_connecting(given) | {"max_connections": 10_000}


def connect(url: str, **options: Any) -> redis.Redis:
    """Returns a client that retries once, in case a connection went stale.

    Every command that Executor sends is safe to repeat.
    """
    options = {**options_of(url), "retry": Retry(ConstantBackoff(0.05), 1), **options}
    return redis.Redis.from_pool(redis.ConnectionPool(**options))


def for_celery(url: str) -> str:
    """Returns the URL as Celery spells it.

    Celery only displays this URL, and connects with `options_of`. Flower does connect with it, to count
    messages, and its client accepts only one sentinel.
    """
    options, scheme = options_of(url), url.partition(":")[0]
    user, password = (quote(options.get(name, ""), safe="") for name in ("username", "password"))
    login, database = f"{user}:{password}@" if user or password else "", options["db"]
    if sentinels := options.get("sentinels"):
        return f"sentinel://{login}{shown(sentinels.hosts[0])}/{database}"
    if scheme == "unix":
        return f"redis+socket://{login}{quote(options['path'])}?virtual_host={database}"
    # Celery's result store refuses a TLS address that lacks this.
    checks = f"?ssl_cert_reqs={options.get('ssl_cert_reqs', 'required')}" if scheme == "rediss" else ""
    return f"{scheme}://{login}{shown((options['host'], options.get('port', 6379)))}/{database}{checks}"
