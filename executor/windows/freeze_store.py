"""Stores freezes in the ledger."""

import json
from secrets import token_hex

from executor.domain import limits
from executor.domain.errors import Refused
from executor.domain.events import Event
from executor.domain.freeze import Freeze
from executor.ledger.closures import FREEZE, NEVER
from executor.ledger.codec import EVENTS
from executor.ledger.connection import Connection
from executor.windows.lua_patterns import lua_parts


def read_freezes(connection: Connection) -> list[Freeze]:
    """Returns the freezes that have not ended, by name."""
    with connection.redis() as client:
        stored = list(map(FREEZE.decode, client.hvals(connection.key("freezes"))))
    now = connection.now() if stored else 0
    return sorted(
        (freeze for freeze in stored if (freeze.ends or NEVER) > now), key=lambda freeze: freeze.name
    )


def store_freeze(connection: Connection, freeze: Freeze, event: Event) -> Freeze:
    """Returns the freeze that has the name: this one, or an earlier one. Raises Refused at a limit."""
    reply = connection.run(
        "windows/add_freeze",
        rule=_rule_of(freeze),
        freeze=FREEZE.encode(freeze),
        notice=_notice(event),
        most_freezes=limits.FREEZES,
        most_patterns=limits.FREEZE_PATTERNS,
    )
    match reply:
        case ["exists", earlier]:
            return FREEZE.decode(earlier)
        case ["too_many_freezes"]:
            raise Refused(f"There are {limits.FREEZES} freezes already, which is the limit. Lift one first.")
        case ["too_many_patterns"]:
            raise Refused(
                f"All freezes together may have {limits.FREEZE_PATTERNS} tenant patterns. "
                "Use wider patterns, or lift a freeze first."
            )
    return freeze


def delete_freeze(connection: Connection, freeze: Freeze, event: Event) -> None:
    connection.run("windows/lift_freeze", id=freeze.id, notice=_notice(event))


def _rule_of(freeze: Freeze) -> str:
    """Returns what admission reads of the freeze at each start. The reason is left out, as it may be long."""
    rule = {"id": freeze.id, "name": freeze.name, "starts": freeze.holds_from, "ends": freeze.ends or NEVER}
    narrowing = {"scope": freeze.scope, "patterns": [lua_parts(pattern) for pattern in freeze.tenants]}
    return json.dumps(rule | {name: value for name, value in narrowing.items() if value})


def _notice(event: Event) -> dict[str, str]:
    return {"id": token_hex(8), "events": EVENTS.encode([event]), "trace": token_hex(16)}
