"""Asks Nacos for a service's instances, over its HTTP API."""

import time
from contextlib import suppress
from urllib.parse import urlencode, urlsplit

from pydantic import BaseModel, Field, ValidationError

from executor.net.http.client import HttpClient
from executor.net.http.messages import HttpError, NoAnswer, Request, Response
from executor.settings import NacosSettings

_TIMEOUT_SECONDS = 3
# For each version of the API, the path of the login and that of the instance list.
_PATHS = {
    "v1": ("/v1/auth/login", "/v1/ns/instance/list"),
    "v3": ("/v3/auth/user/login", "/v3/client/ns/instance/list"),
}
_ADMIN_LIST = "/v3/admin/ns/instance/list"
# Nacos gives these statuses for an API that it lacks. Some releases give 500, which can also be an outage.
_ABSENT = (404, 410, 501)
NONE_LISTED = "Nacos lists no instance that is healthy, enabled and has a weight"


class NacosError(Exception):
    """Nacos gave no list of instances. The message never contains the password or the token."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status

    @property
    def reason(self) -> str:
        return f"Nacos cannot be asked: {self}"


class NacosRefusal(NacosError):
    """Nacos is up, but refuses the request. That is a mistake in the settings, not an outage."""


class ThresholdReached(NacosError):
    """Nacos is up, and reports that too few instances are healthy. That is not an outage."""

    @property
    def reason(self) -> str:
        return str(self)


class _Login(BaseModel):
    token: str = Field(alias="accessToken")
    seconds: float = Field(alias="tokenTtl")


class _Instance(BaseModel):
    ip: str = Field(pattern=r"^[\w.:\[\]-]+$")
    port: int
    healthy: bool = True
    enabled: bool = True
    # Operators drain an instance by setting this to 0.
    weight: float = 1

    @property
    def serves(self) -> bool:
        return self.healthy and self.enabled and self.weight > 0

    @property
    def authority(self) -> str:
        return f"[{self.ip.strip('[]')}]:{self.port}" if ":" in self.ip else f"{self.ip}:{self.port}"


class _ListV1(BaseModel):
    instances: list[_Instance] = Field(alias="hosts")
    protected: bool = Field(default=False, alias="reachProtectionThreshold")


class _ListV3(BaseModel):
    instances: list[_Instance] = Field(alias="data")


class Nacos:
    def __init__(self, settings: NacosSettings, service: str, http: HttpClient) -> None:
        self._settings, self._service, self._http = settings, settings.service or service, http
        self._base = settings.url if urlsplit(settings.url).path else f"{settings.url}/nacos"
        self._token, self._token_until = "", 0.0
        # v1 is tried first, because only its list reports the protection threshold.
        self._api = settings.api or "v1"
        self._is_admin = True

    @property
    def identity(self) -> list[str]:
        """Returns the settings that decide which instances Nacos lists."""
        settings = self._settings
        return [self._base, settings.namespace, settings.group, self._service, settings.scheme]

    def instances(self) -> list[str]:
        """Returns the base URLs of the instances that take requests."""
        try:
            return self._instances()
        except NacosError as error:
            if self._settings.api or error.status not in (*_ABSENT, 500):
                raise
            return self._by_other_api(error)

    def _by_other_api(self, first: NacosError) -> list[str]:
        """Tries the other API, and keeps it if it works. Nacos 2 has only v1, and Nacos 3.2 only v3."""
        tried = self._api
        self._api = "v3" if tried == "v1" else "v1"
        try:
            return self._instances()
        except NacosError as error:
            self._api = tried
            raise (first if error.status in _ABSENT else error) from None
        finally:
            # A 500 may be temporary, so do not give up on v1, which reports the protection threshold.
            if first.status not in _ABSENT:
                self._api = tried

    def _instances(self) -> list[str]:
        settings, response = self._settings, self._list(_PATHS[self._api][1])
        if response.status in (401, 403) and settings.username:
            # Log in again: Nacos may have restarted with another signing key.
            self._token_until = 0
            response = self._list(_PATHS[self._api][1])
        try:
            found = (_ListV1 if self._api == "v1" else _ListV3).model_validate_json(_content(response))
        except ValidationError:
            raise NacosError("its answer is not a list of instances") from None
        healthy = {instance.authority for instance in found.instances if instance.healthy}
        protected = found.protected if isinstance(found, _ListV1) else bool(healthy & self._unhealthy())
        if protected:
            raise ThresholdReached(
                "too few instances are healthy: Nacos has reached the service's protection threshold, "
                "and lists the sick ones as healthy"
            )
        return sorted(
            {f"{settings.scheme}://{instance.authority}" for instance in found.instances if instance.serves}
        )

    def _unhealthy(self) -> set[str]:
        """Returns the unhealthy instances, according to the admin API.

        Past the protection threshold, v3's client API lists every instance as healthy. If the user may not
        read the admin API, that goes unnoticed, and a request may go to an unhealthy instance.
        """
        if self._is_admin:
            with suppress(NacosError, ValidationError):
                response = self._list(_ADMIN_LIST)
                self._is_admin = response.status not in (401, 403)
                instances = _ListV3.model_validate_json(response.content).instances
                return {instance.authority for instance in instances if not instance.healthy}
        return set()

    def _list(self, path: str) -> Response:
        settings = self._settings
        query = {"serviceName": self._service, "groupName": settings.group}
        query |= {"namespaceId": settings.namespace} if settings.namespace else {}
        query |= {"accessToken": self._access_token()} if settings.username else {}
        return self._send(Request("GET", f"{self._base}{path}?{urlencode(query)}", {}))

    def _access_token(self) -> str:
        if time.monotonic() >= self._token_until:
            settings = self._settings
            form = urlencode({"username": settings.username, "password": settings.password})
            headers = {"Content-Type": "application/x-www-form-urlencoded"}
            response = self._send(Request("POST", self._base + _PATHS[self._api][0], headers, form.encode()))
            try:
                login = _Login.model_validate_json(_content(response, "the login"))
            except ValidationError:
                raise NacosError("its answer to the login has no token") from None
            self._token, self._token_until = login.token, time.monotonic() + login.seconds * 0.9
        return self._token

    def _send(self, request: Request) -> Response:
        try:
            # Redirects are not followed, because they would take the password to another host.
            return self._http.send(request, _TIMEOUT_SECONDS, expected=range(300, 400))
        except HttpError as error:
            raise NacosError(error.cause if isinstance(error, NoAnswer) else error.code) from None


def _content(response: Response, what: str = "the request for instances") -> bytes:
    if not response.ok:
        outage = response.status >= 500 or response.status in (408, 429)
        raise (NacosError if outage else NacosRefusal)(
            f"it answered {what} with {response.status}", response.status
        )
    return response.content
