"""`client.tokens` and `client.audit`."""

import builtins
import re
from collections.abc import Iterable
from itertools import islice

from pydantic import ValidationError

from executor.access.audit import AuditEntryView
from executor.access.audit_filter import AuditFilter, matching_entries
from executor.access.tokens import NewTokenView, TokenView, digest_of, new_secret
from executor.access.verify import AuditView, verify
from executor.client.actor import Actor
from executor.client.freezes import When
from executor.domain.access import Access
from executor.domain.errors import BadInput
from executor.domain.model import explain, read_arguments
from executor.domain.request import check_reason
from executor.domain.values import check_count, listed, parse_duration
from executor.domain.view import moment


class Tokens:
    """Manages the tokens for the HTTP API and the dashboard."""

    def __init__(self, actor: Actor) -> None:
        self._actor = actor

    def create(
        self,
        name: str,
        role: str,
        *,
        tenants: str | Iterable[str] | None = None,
        queues: str | Iterable[str] | None = None,
        account: str | None = None,
        expires_in: float | str | None = None,
        reason: str | None = None,
    ) -> NewTokenView:
        """Creates a token. The result's `token` is the secret, which cannot be shown again.

        `role` is `viewer`, `operator` or `admin`. `tenants` (patterns such as `eu-*`), `queues` and `account`
        limit what the token can see and do. `expires_in` is in seconds, or a duration such as `30d`.
        """
        given = {"role": role, "tenants": _listed(tenants), "queues": _listed(queues), "account": account}
        with self._actor.audit("token.create", name, **given, expires_in=expires_in, reason=reason):
            check_reason(reason)
            access, seconds = _check_access({"name": name, **given}, expires_in)
            system, secret = self._actor.system, new_secret()
            now = system.connection.now()
            token = TokenView(
                **access.model_dump(),
                created_at=moment(now),
                created_by=self._actor.by,
                expires_at=None if seconds is None else moment(now + round(seconds * 1000)),
            )
            system.tokens.create(digest_of(secret), token)
        return NewTokenView(**dict(token), token=secret)

    def revoke(self, name: str, *, reason: str | None = None) -> TokenView:
        """Deletes a token. Its next request fails, and its sessions and streams end."""
        with self._actor.audit("token.revoke", name, reason=reason):
            check_reason(reason)
            return self._actor.system.tokens.revoke(name)

    def list(self) -> builtins.list[TokenView]:
        """Returns all tokens by name, without their secrets."""
        return self._actor.system.tokens.all()


class Audit:
    """Reads and checks the audit log."""

    def __init__(self, actor: Actor) -> None:
        self._actor = actor

    def entries(
        self,
        *,
        limit: int = 100,
        plan: str | None = None,
        by: str | None = None,
        since: When = None,
        until: When = None,
        timezone: str = "UTC",
    ) -> list[AuditEntryView]:
        """Returns the latest entries that match every filter, in the order in which they were written.

        `plan` is an id, its start, or a name, which stands for every plan that has had it. `by` is a token's
        name, `user@host` or just the user. `since` and `until` are times, or how long ago, such as `2h`.
        `timezone` is for times without an offset.
        """
        given = {"plan": plan, "by": by, "since": since, "until": until, "timezone": timezone}
        wanted, system = read_arguments(AuditFilter, given), self._actor.system
        found = islice(matching_entries(system.audit, system.plans, wanted), check_count("limit", limit))
        return [entry for _, entry in found][::-1]

    def verify(self, *, against: str | None = None) -> AuditView:
        """Checks the log for edited and missing entries.

        `against` is the `last_hash` of an earlier check. It also detects a log that was rewritten as a whole.
        """
        if against is not None and not re.fullmatch("[0-9a-f]{64}", against := against.strip().lower()):
            raise BadInput("The hash to verify against has 64 hexadecimal digits. Give all of it.")
        audit = self._actor.system.audit
        audit.settle()
        return verify(audit, against)


def _listed(names: str | Iterable[str] | None) -> list[str] | None:
    return None if names is None else listed(names)


def _check_access(given: dict[str, object], expires_in: object) -> tuple[Access, float | None]:
    try:
        access = Access.model_validate(given)
        seconds = None if expires_in is None else parse_duration(expires_in)
    except ValidationError as invalid:
        problems = (f"{path[0]}: {message}" if path else message for path, message in explain(invalid))
        raise BadInput("; ".join(problems)) from None
    except ValueError as error:
        raise BadInput(f"expires_in: {error}") from None
    for name in ("tenants", "queues"):
        if getattr(access, name) == ():
            raise BadInput(f"The list of {name} is empty. For no limit, give none.")
        if joined := [value for value in getattr(access, name) or () if "," in value]:
            raise BadInput(
                f"{joined[0]!r} has a comma. Give the {name} one by one. To match a comma, use `?`."
            )
    return access, seconds
