"""The settings of a user's own Celery app. Its URLs and its config may hold passwords."""

import re
from collections.abc import Iterator
from typing import Annotated, Any
from urllib.parse import unquote, urlsplit

from pydantic import AfterValidator, Field

from executor.domain.model import DeferredModel
from executor.net.redis_url import without_password

_REDIS = ("redis", "rediss", "sentinel", "redis+socket")
_AMQP = ("amqp", "amqps", "pyamqp")
_RPC = "rpc://"
# These would send a message, or look for its result, elsewhere than the address that Executor shows.
_ADDRESSES = re.compile("broker_(url|read_url|write_url|host|port|vhost|transport)|result_backend")
_PASSWORD_IN_URL = re.compile(r"://[^:/]*:([^/]+)@|password=([^&;]+)")


def _check_address(url: str) -> None:
    """Raises ValueError, with a message that never quotes the URL."""
    scheme, _, rest = url.partition("://")
    login = rest.partition("?")[0].rpartition("@")[0]
    # Otherwise the end of a password would be read as the host or the path, and errors would show it.
    if "/" in login or "#" in rest or ("@" in rest and not login):
        raise ValueError("has a special character in its password; write / as %2F, ? as %3F and # as %23")
    try:
        parts = urlsplit(f"//{rest}")
        host, _ = parts.hostname, parts.port
    except ValueError:
        raise ValueError("has a bad host or port; in a password, percent-encode special characters") from None
    # Celery would fall back to localhost.
    if not host and scheme in (*_REDIS, *_AMQP) and not (scheme == "redis+socket" and parts.path):
        raise ValueError("names no host")


def _check_urls(urls: str, schemes: tuple[str, ...], forms: str) -> str:
    """Checks one URL, or several that are separated by semicolons, as Celery takes for a failover."""
    for url in urls.split(";"):
        if url.partition("://")[0] not in schemes:
            raise ValueError(f"must begin with {forms}" + "; in a password, write ; as %3B" * (";" in urls))
        _check_address(url)
    return urls


def _broker(url: str) -> str:
    return _check_urls(url.strip(), _REDIS + _AMQP, "redis://, rediss://, sentinel://, amqp:// or amqps://")


def _backend(url: str) -> str:
    url = url.strip()
    if url.startswith(_RPC):
        return _RPC
    if re.match(r"db\+[\w+]+://", url):
        _check_address(url)
        if url.partition("?")[0].count("@") > 1:
            raise ValueError("has a special character in its password; write @ as %40")
        return url
    return _check_urls(url, _REDIS, "redis://, rediss://, sentinel://, db+ and a database's URL, or rpc://")


def _config(config: dict[str, Any]) -> dict[str, Any]:
    for key in config:
        if key != key.lower():
            raise ValueError(f"`{key}` must have Celery's lower-case name, such as `task_default_queue`")
        if _ADDRESSES.fullmatch(key):
            raise ValueError(f"must not have `{key}`; give the addresses as `broker` and `backend`")
    return config


class CeleryAppSettings(DeferredModel):
    broker: Annotated[str, AfterValidator(_broker)] = Field(repr=False)
    backend: Annotated[str, AfterValidator(_backend)] | None = Field(default=None, repr=False)
    config: Annotated[dict[str, Any], AfterValidator(_config)] = Field(default_factory=dict, repr=False)

    @property
    def is_amqp(self) -> bool:
        return self.broker.partition("://")[0] in _AMQP

    @property
    def broker_address(self) -> str:
        return _shown(self.broker)

    @property
    def backend_address(self) -> str:
        return _shown(self.backend or "")

    @property
    def lacks_results(self) -> str | None:
        """Says why Executor cannot read the app's results, or is None if it can."""
        if self.backend == _RPC:
            return "has the backend rpc://, whose results reach only the process that sent the task"
        return None if self.backend else "has no `backend`"

    def redact(self, text: str) -> str:
        """Hides the passwords in the text of a library's error."""
        urls = _PASSWORD_IN_URL.finditer(f"{self.broker};{self.backend}")
        written = [*(found[1] or found[2] for found in urls), *_passwords_in(self.config)]
        for password in sorted({*written, *map(unquote, written)}, key=len, reverse=True):
            text = re.sub(rf"(?<!\w){re.escape(password)}(?!\w)", "***", text)
        return text


def _shown(urls: str) -> str:
    return ";".join(map(without_password, re.split(r";(?=[\w+]+://)", urls)))


def _passwords_in(config: dict[str, Any]) -> Iterator[str]:
    for key, value in config.items():
        if isinstance(value, dict):
            yield from _passwords_in(value)
        elif "password" in key and value:
            yield str(value)
