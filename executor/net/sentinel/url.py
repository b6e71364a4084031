"""Parses `redis[s]+sentinel://[USER:PASSWORD@]HOST[:PORT],.../NAME[/DB][?OPTIONS]`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import unquote

from redis.connection import parse_url

from executor.net.redis_options import tls_among

Address = tuple[str, int]

_PORT = 26379
_URL = re.compile(
    r"(?P<scheme>rediss?)\+sentinel://(?P<login>[^/?#]*@)?(?P<hosts>[^/?#@]+)"
    r"/(?P<name>[^/?#@&=\s]+)(?:/(?P<db>\d*))?(?P<query>\?[^#]*)?"
)
_HOST = re.compile(r"(?:\[(?P<v6>[0-9A-Fa-f:.]+)\]|(?P<host>[\w.-]+))(?::(?P<port>\d+))?")


@dataclass(frozen=True)
class SentinelUrl:
    url: str = field(repr=False)
    hosts: tuple[Address, ...]
    name: str
    tls: bool
    # redis-py's arguments for the primary, and for a sentinel.
    options: Mapping[str, Any] = field(repr=False, compare=False)
    sentinel_options: Mapping[str, Any] = field(repr=False, compare=False)

    @classmethod
    def parse(cls, url: str) -> Self | None:
        """Returns None for another kind of URL. Raises ValueError for a malformed Sentinel URL."""
        if not url.startswith(("redis+sentinel:", "rediss+sentinel:")):
            return None
        if not (parts := _URL.fullmatch(url)):
            raise ValueError("not a Sentinel URL")
        options = parse_url(f"redis://{parts['login'] or ''}/{parts['db'] or 0}{parts['query'] or ''}")  # type: ignore[no-untyped-call]
        for_sentinels = {name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")}
        if tls := parts["scheme"] == "rediss":
            options.setdefault("ssl_cert_reqs", "required")
            for_sentinels |= {"ssl": True, **tls_among(options)}
        hosts = tuple(dict.fromkeys(map(_address, parts["hosts"].split(","))))
        return cls(url, hosts, unquote(parts["name"]), tls, options, for_sentinels)


def _address(text: str) -> Address:
    parts = _HOST.fullmatch(text)
    if not parts or not 0 < (port := int(parts["port"] or _PORT)) < 2**16:
        raise ValueError("not a host and port")
    return parts["v6"] or parts["host"], port


def shown(address: Address) -> str:
    host, port = address
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
