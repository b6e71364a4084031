"""Asks Nacos for a service's instances, over its HTTP API."""

import time
from urllib.parse import urlencode, urlsplit

from pydantic import BaseModel, Field, ValidationError

from executor.settings import NacosSettings
from executor.web.client import HttpClient
from executor.web.messages import HttpError, NoAnswer, Request, Response

_SECONDS = 3
# The paths of the login and of the list.
_PATHS = {
    "v1": ("/v1/auth/login", "/v1/ns/instance/list"),
    "v3": ("/v3/auth/user/login", "/v3/client/ns/instance/list"),
}


class NacosError(Exception):
    """Its message holds neither the password nor the token."""


class NacosRefusal(NacosError):
    """It is up, and will not answer this question. That is a fault in the settings, and no outage."""


class _Login(BaseModel):
    token: str = Field(alias="accessToken")
    seconds: float = Field(alias="tokenTtl")


class _Instance(BaseModel):
    ip: str = Field(pattern=r"^[\w.:\[\]-]+$")
    port: int
    healthy: bool = True
    enabled: bool = True

    @property
    def authority(self) -> str:
        return f"[{self.ip.strip('[]')}]:{self.port}" if ":" in self.ip else f"{self.ip}:{self.port}"


class _ListV1(BaseModel):
    instances: list[_Instance] = Field(alias="hosts")


class _ListV3(BaseModel):
    instances: list[_Instance] = Field(alias="data")


class Nacos:
    def __init__(self, settings: NacosSettings, service: str, http: HttpClient) -> None:
        self._settings, self._service, self._http = settings, settings.service or service, http
        self._base = settings.url if urlsplit(settings.url).path else f"{settings.url}/nacos"
        self._token, self._token_until = "", 0.0

    @property
    def identity(self) -> list[str]:
        """The settings that decide which instances it lists."""
        settings = self._settings
        return [self._base, settings.namespace, settings.group, self._service, settings.scheme]

    def instances(self) -> list[str]:
        """The base URLs of those that are healthy and enabled."""
        settings, response = self._settings, self._list()
        if response.status in (401, 403) and settings.username:
            # Nacos may have restarted with another key.
            self._token_until = 0
            response = self._list()
        try:
            found = (_ListV1 if settings.api == "v1" else _ListV3).model_validate_json(_content(response))
        except ValidationError:
            raise NacosError("its answer is no list of instances") from None
        # Below its protection threshold, Nacos also lists unhealthy instances.
        return sorted(
            {f"{settings.scheme}://{it.authority}" for it in found.instances if it.healthy and it.enabled}
        )

    def _list(self) -> Response:
        settings = self._settings
        query = {"serviceName": self._service, "groupName": settings.group, "healthyOnly": "true"}
        query |= {"namespaceId": settings.namespace} if settings.namespace else {}
        query |= {"accessToken": self._logged_in()} if settings.username else {}
        return self._send(Request("GET", f"{self._base}{_PATHS[settings.api][1]}?{urlencode(query)}", {}))

    def _logged_in(self) -> str:
        if time.monotonic() >= self._token_until:
            settings = self._settings
            form = urlencode({"username": settings.username, "password": settings.password})
            headers = {"Content-Type": "application/x-www-form-urlencoded"}
            response = self._send(
                Request("POST", self._base + _PATHS[settings.api][0], headers, form.encode())
            )
            try:
                login = _Login.model_validate_json(_content(response, "the login"))
            except ValidationError:
                raise NacosError("its answer to the login holds no token") from None
            self._token, self._token_until = login.token, time.monotonic() + login.seconds * 0.9
        return self._token

    def _send(self, request: Request) -> Response:
        try:
            # A redirect would take the password elsewhere.
            return self._http.send(request, _SECONDS, expected=range(300, 400))
        except HttpError as error:
            raise NacosError(error.cause if isinstance(error, NoAnswer) else error.code) from None


def _content(response: Response, what: str = "the question") -> bytes:
    if not response.ok:
        outage = response.status >= 500 or response.status in (408, 429)
        raise (NacosError if outage else NacosRefusal)(f"it answered {what} with {response.status}")
    return response.content
