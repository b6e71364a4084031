"""Checks the options after the `?` of a Redis URL. An option is allowed only if every process can use it."""

import ssl
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlencode

import redis
from redis.connection import parse_url

from executor.domain.values import nearest

_ANYWHERE = {
    "db",
    "username",
    "password",
    "client_name",
    "lib_name",
    "lib_version",
    "protocol",
    "encoding",
    "health_check_interval",
    "retry_on_error",
    "retry_on_timeout",
    "socket_connect_timeout",
    "socket_keepalive",
    "socket_read_size",
    "socket_timeout",
}
# The TLS options of redis-py that Flower's client also accepts.
_TLS = {
    "ssl_ca_certs",
    "ssl_ca_data",
    "ssl_ca_path",
    "ssl_cert_reqs",
    "ssl_certfile",
    "ssl_check_hostname",
    "ssl_ciphers",
    "ssl_exclude_verify_flags",
    "ssl_include_verify_flags",
    "ssl_keyfile",
    "ssl_min_version",
    "ssl_password",
}
_SENTINEL = {"sentinel_username", "sentinel_password"}
# These are accepted and ignored. They are for another program that shares the URL, and Executor decodes its
# own replies.
_DECODING = {"decode_responses", "encoding_errors", "legacy_responses"}

# redis-py accepts any value for these, and fails only after it has connected.
_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    # A shorter time-out could interrupt Executor's blocking reads, which last under a second.
    "socket_timeout": (lambda seconds: 1 <= seconds <= 86_400, "at least 1, and at most 86400"),
    "socket_connect_timeout": (lambda seconds: 0 < seconds <= 86_400, "more than 0, and at most 86400"),
    "socket_read_size": (lambda size: size > 0, "more than 0"),
    "health_check_interval": (lambda seconds: seconds >= 0, "0 or more"),
    "encoding": (lambda name: name.lower() in ("utf-8", "utf8"), "utf-8"),
    "ssl_min_version": (lambda number: number in list(ssl.TLSVersion), "771 for TLS 1.2, or 772 for 1.3"),
}


def fault_of(name: str, value: str, scheme: str) -> str | None:
    """Says what is wrong with an option, if anything. The text completes "the option NAME ..."."""
    known = _ANYWHERE | _TLS | _DECODING | (_SENTINEL if scheme.endswith("+sentinel") else set())
    if name not in known:
        return f"is not supported, so remove it; {nearest(name, known - _DECODING)}"
    if name in _TLS and not scheme.startswith("rediss"):
        return "needs TLS; begin the URL with rediss, or remove the option"
    if name == "socket_keepalive" and scheme == "unix":
        return "is not for a Unix socket; remove it"
    if name in _SENTINEL | _DECODING or not value:
        return None
    try:
        given = parse_url(f"rediss://?{urlencode({name: value})}")[name]  # type: ignore[no-untyped-call]
        redis.SSLConnection(**{name: given})
    except (ValueError, TypeError, redis.RedisError):
        return "has a value that cannot be used; give one that redis-py documents"
    if name in _RULES and not _RULES[name][0](given):
        return f"must be {_RULES[name][1]}"
    return None


def for_connecting(options: Mapping[str, Any]) -> dict[str, Any]:
    """Drops the options that would change the shape of replies.

    `protocol=3` is one of them. redis-py uses RESP3 where it can, even without that option.
    """
    return {
        name: value
        for name, value in options.items()
        if name not in _DECODING and (name, value) != ("protocol", 3)
    }


def tls_among(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name.startswith("ssl_")}
