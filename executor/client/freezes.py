"""`client.freezes`. The HTTP API and the dashboard use it too."""

import builtins
from collections.abc import Iterable
from datetime import date

from executor.access.freezes import require_freeze, visible_freezes
from executor.client.actor import Actor
from executor.domain.model import read_arguments
from executor.domain.request import check_reason
from executor.domain.values import listed
from executor.engine.advance import follow_up
from executor.windows.freeze_spec import FreezeSpec
from executor.windows.freeze_store import read_freezes
from executor.windows.freezes import add_freeze, find_freeze, lift_freeze
from executor.windows.views import FreezeView

# A datetime or a date; the same as text; or a time from now, in seconds or as a duration such as `2h`.
When = date | str | float | None


class Freezes:
    """A freeze stops new starts in every plan that it covers. Begun Tasks finish, and rollbacks pass."""

    def __init__(self, actor: Actor) -> None:
        self._actor = actor

    def add(
        self,
        name: str,
        *,
        reason: str,
        from_: When = None,
        until: When = None,
        timezone: str = "UTC",
        tenants: str | Iterable[str] | None = None,
        scope: str | None = None,
    ) -> FreezeView:
        """Adds a freeze. It holds once this returns, or from `from_`, until it is lifted or `until` comes.

        `timezone` is for times without an offset. `tenants` (patterns such as `eu-*`) and `scope` narrow the
        freeze. Raises Refused if a different freeze has the name.
        """
        patterns = None if tenants is None else listed(tenants)
        given = {"reason": reason, "from": from_, "until": until, "tenants": patterns, "scope": scope}
        with self._actor.audit("freeze.add", name, **given) as act:
            connection = self._actor.system.connection
            spec = read_arguments(FreezeSpec, {"name": name, "timezone": timezone, **given})
            freeze = spec.freeze(self._actor.by, connection.now())
            require_freeze(self._actor.permissions, freeze)
            view = FreezeView.of(add_freeze(connection, freeze), freeze.created_at)
            act.details |= {"from": view.starts_at, "until": view.ends_at}
        return view

    def lift(self, name: str, *, reason: str | None = None) -> FreezeView:
        """Ends a freeze now, or removes one that has not begun. The Tasks that it stopped go on."""
        with self._actor.audit("freeze.lift", name, reason=reason):
            connection, permissions = self._actor.system.connection, self._actor.permissions
            freezes = read_freezes(connection)
            find_freeze(builtins.list(visible_freezes(permissions, freezes)), name)
            require_freeze(permissions, freeze := find_freeze(freezes, name))
            lifted = lift_freeze(connection, freeze, self._actor.by, check_reason(reason))
        follow_up(self._actor.engine, None)
        return FreezeView.of(lifted, connection.now())

    def list(self) -> builtins.list[FreezeView]:
        """Returns the freezes that are in force or still to come, by name."""
        connection = self._actor.system.connection
        freezes, now = read_freezes(connection), connection.now()
        return [FreezeView.of(freeze, now) for freeze in visible_freezes(self._actor.permissions, freezes)]
