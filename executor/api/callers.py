"""Identifies the caller of a request, and checks that their role allows it."""

import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from executor.access.audit import Act, EntryPoint
from executor.access.permissions import Permissions
from executor.access.tokens import digest_of
from executor.api.pools import Pool, RequestKind, pool_of
from executor.client import Client
from executor.client.actor import Actor
from executor.client.system import LazySystem
from executor.domain.access import Access, Role
from executor.domain.errors import Denied
from executor.domain.trace import Trace
from executor.engine.submit import Submitter
from executor.ledger.celery_names import queue_name_of

# A host app authenticates a request only as it begins. So a stream ends after this long, and its reader
# authenticates again.
_HOST_ACCESS_SECONDS = 300
_UP_ACCESS = Access(name="up", role=Role.ADMIN)


@dataclass
class Site:
    """The state that all requests to one app share."""

    lazy: LazySystem
    flower_url: str | None
    authenticate: Callable[..., Any] | None = None
    stopping: Callable[[], bool] = lambda: False
    # The digest of the token in the sign-in link that `executor up` prints.
    up_token_digest: str | None = None
    streams: int = 0
    pools: dict[RequestKind, Pool] = field(default_factory=lambda: {kind: Pool(kind) for kind in RequestKind})

    def access_of(self, digest: str) -> Access | None:
        """Returns the access of the token with this digest, or None if that token is not valid."""
        if digest == self.up_token_digest:
            return _UP_ACCESS
        token = self.lazy.get().tokens.valid(digest)
        return Access.model_validate(token.model_dump(include=set(Access.model_fields))) if token else None


def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


class Caller(Actor):
    """The Actor for one request. Creating it also stores it as `request.state.caller`.

    `digest` is that of the caller's token. It is None if the host app authenticated the caller.
    """

    def __init__(self, request: Request, entry_point: EntryPoint, access: Access, digest: str | None) -> None:
        self._site, self._digest, self._since = site_of(request), digest, time.monotonic()
        super().__init__(self._site.lazy, entry_point)
        self.access, headers = access, request.headers
        self._trace = Trace.read(headers.get("traceparent"), ",".join(headers.getlist("tracestate")))
        queue_names = None if access.queues is None else frozenset(map(self._queue_name, access.queues))
        self.permissions = Permissions(access.tenants, queue_names, access.account)
        self.warnings: list[str] = []
        # True once an action has written its own audit entry, so that its refusal is not recorded twice.
        self.audited = False
        request.state.caller = self

    @property
    def by(self) -> str:
        if self.access is _UP_ACCESS:
            return super().by
        return f"{'token' if self._digest else 'user'}:{self.access.name}"

    @cached_property
    def client(self) -> Client:
        return _Client(self)

    def still_has_access(self) -> bool:
        """Checks that the token has not expired or been revoked since the request began."""
        if self._digest is None:
            return time.monotonic() - self._since < _HOST_ACCESS_SECONDS
        return self._site.access_of(self._digest) is not None

    @contextmanager
    def audit(self, action: str, target: object = None, /, **details: object) -> Iterator[Act]:
        with super().audit(action, target, **details) as act:
            self.audited = True
            yield act

    def require_may_override(self) -> None:
        if not self.access.role.covers(Role.ADMIN):
            raise Denied(
                f"Overriding a freeze or a window needs the role {Role.ADMIN}, "
                f"and {self.access.name} has the role {self.access.role}."
            )

    def _submitter(self, name: str | None) -> Submitter:
        return Submitter(self.by, self.access.account or self.access.name, self._trace)

    def _tell(self, warning: str) -> None:
        self.warnings.append(warning)

    def _queue_name(self, queue: str) -> str:
        queue_name = queue_name_of(self.settings.namespace, queue)
        return queue if queue_name is None else queue_name


class _Client(Client):
    def __init__(self, caller: Caller) -> None:
        self._act_as(caller)


def unauthenticated(why: str) -> HTTPException:
    return HTTPException(401, why, {"WWW-Authenticate": "Bearer"})


_bearer = HTTPBearer(auto_error=False, description="A token from `executor token create`.")


async def identify_by_token(
    request: Request, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> None:
    if given is None:
        raise unauthenticated("Send `Authorization: Bearer TOKEN`. `executor token create` makes a token.")
    digest = digest_of(given.credentials)
    if (access := await pool_of(request).run_quick(site_of(request).access_of, digest)) is None:
        raise unauthenticated("The token is unknown, has expired, or has been revoked.")
    Caller(request, EntryPoint.HTTP, access, digest)


def identify_by_host(
    authenticate: Callable[..., Any], entry_point: EntryPoint
) -> Callable[..., Awaitable[None]]:
    """Returns a dependency that identifies the caller through the host app's `authenticate`."""

    async def identify(request: Request, access: Annotated[object, Depends(authenticate)]) -> None:
        if access is None:
            raise HTTPException(401, "Sign in first.")
        if not isinstance(access, Access):
            raise TypeError(f"`authenticate` must return an Access or None, not a {type(access).__name__}")
        Caller(request, entry_point, access, None)
        # The host app may identify users by a cookie, which a browser also sends with another site's form.
        require_same_origin(request)

    return identify


def require_same_origin(request: Request) -> None:
    """Refuses a changing request that a page on another site made the browser send.

    Browsers send `Sec-Fetch-Site` only to HTTPS and loopback addresses. They send `Origin` with every POST.
    """
    headers = request.headers
    if request.method in ("GET", "HEAD"):
        return
    if "sec-fetch-site" in headers:
        same = headers["sec-fetch-site"] in ("same-origin", "none")
    else:
        same = "origin" not in headers or headers["origin"].partition("://")[2] == headers.get("host")
    if not same:
        raise Denied("This request was refused because a page on another site sent it.")


def _caller_with(role: Role) -> Any:
    async def require_role(request: Request) -> Caller:
        caller: Caller = request.state.caller
        if not caller.access.role.covers(role):
            raise Denied(
                f"This needs the role {role}, and {caller.access.name} has the role {caller.access.role}."
            )
        return caller

    return Depends(require_role)


Viewer = Annotated[Caller, _caller_with(Role.VIEWER)]
Operator = Annotated[Caller, _caller_with(Role.OPERATOR)]
Admin = Annotated[Caller, _caller_with(Role.ADMIN)]
