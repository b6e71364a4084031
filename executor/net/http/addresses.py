"""Checks URLs and headers, decides which hosts are allowed, and chooses the proxy."""

import re
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urljoin

from pydantic import AfterValidator

from executor.domain.values import Text

if TYPE_CHECKING:
    from urllib3.util import Url as Parts

_HOST_RULE = re.compile(r"(?P<host>\*|(\*\.)?[\w.-]+|\[[0-9a-f:.]+\])(:(?P<port>[0-9]{1,5}))?", re.ASCII)


def check_url(url: str) -> str:
    parts = _parse(url.strip())
    if parts.auth:
        raise ValueError("must not contain a user or password; send an Authorization header")
    if parts.scheme not in ("http", "https") or not parts.host:
        raise ValueError(f"must be an http:// or https:// URL, not {url!r}")
    return url.strip()


def check_headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", name):
            raise ValueError(f"{name!r} is not a header's name")
        if re.search(r"[\r\n\0]", value.strip()):
            raise ValueError(f"the header {name} cannot contain a line break")
    return {name: value.strip() for name, value in headers.items()}


def _as_base_url(address: str) -> str:
    return check_url(address if "://" in address else f"http://{address.strip()}").rstrip("/")


def _check_host_rule(rule: str) -> str:
    with suppress(ValueError):
        return str(ip_network(rule.strip(), strict=False))
    if not _HOST_RULE.fullmatch(rule := rule.strip().lower()):
        raise ValueError(f"{rule!r} is not a host, host:port, *.domain or a network such as 10.0.0.0/8")
    return rule


Url = Annotated[str, AfterValidator(check_url)]
# `host:port` is short for `http://host:port`.
BaseUrl = Annotated[str, AfterValidator(_as_base_url)]
Headers = Annotated[dict[str, Text], AfterValidator(check_headers)]
HostRule = Annotated[str, AfterValidator(_check_host_rule)]


def is_allowed(url: str, rules: Iterable[str]) -> bool:
    """Tells whether a rule allows the URL's host.

    The host is compared as the URL spells it, with no DNS look-up. It is read by the same parser that makes
    the connection, so the two cannot disagree.
    """
    _, host, port = origin_of(url)
    return any(_matches_rule(rule, host, port) for rule in rules)


def origin_of(url: str) -> tuple[str, str, int]:
    parts = _parse(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    return parts.scheme or "", (parts.host or "").removesuffix("."), port


def resolve(base: str, reference: str) -> str | None:
    """Returns the absolute URL of a link, or None if no request can be sent to it."""
    try:
        return check_url(urljoin(base, reference))
    except ValueError:
        return None


def proxy_for(url: str, proxies: dict[str, str]) -> str | None:
    """Returns the proxy for the URL, if any. `proxies` has the `*_proxy` variables.

    urllib understands the host names in `no_proxy` but not the networks, so those are checked here.
    """
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    scheme, host, port = origin_of(url)
    if scheme not in proxies or proxy_bypass_environment(f"{host}:{port}", proxies):
        return None
    for entry in proxies.get("no", "").split(","):
        with suppress(ValueError):
            if ip_address(host.strip("[]")) in ip_network(entry.strip(), strict=False):
                return None
    return proxies[scheme]


def _matches_rule(rule: str, host: str, port: int) -> bool:
    if (named := _HOST_RULE.fullmatch(rule)) is None:
        with suppress(ValueError):
            return ip_address(host.strip("[]")) in ip_network(rule)
        return False
    wanted = named["host"].removesuffix(".")
    matches = host.endswith(wanted[1:]) if wanted.startswith("*") else host == wanted
    return matches and int(named["port"] or port) == port


def _parse(url: str) -> "Parts":
    from urllib3.exceptions import LocationParseError
    from urllib3.util import Url as Parts
    from urllib3.util import parse_url

    try:
        return parse_url(url)
    except LocationParseError:
        return Parts()
