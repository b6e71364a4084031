"""Keeps a gate that flaps from flooding a channel.

After a message about a wave's hold, further holds of that wave are passed over for a quiet time. If one was,
and the wave is held when that time is over, the message is owed and is sent then.
"""

from executor.events.views import EventView
from executor.ledger.connection import Connection, millis

_QUIET_MILLIS = 15 * 60_000


class Holds:
    def __init__(self, connection: Connection, subscription: str, kept_seconds: float) -> None:
        self._connection, self._subscription, self._kept = connection, subscription, millis(kept_seconds)

    def may_announce(self, hold: EventView) -> bool:
        """Begins the quiet time, or notes that the hold was passed over. A repeat gets the same answer."""
        quiet, owed = self._keys(hold)
        with self._connection.redis() as client:
            client.set(quiet, hold.id, nx=True, px=_QUIET_MILLIS)
            is_first = client.get(quiet) in (hold.id, None)
            if is_first:
                client.delete(owed)
            else:
                client.set(owed, 1, px=self._kept)
        return is_first

    def is_owed(self, hold: EventView) -> bool:
        quiet, owed = self._keys(hold)
        with self._connection.redis() as client:
            return bool(client.exists(owed) and not client.exists(quiet))

    def note_announced(self, hold: EventView) -> None:
        quiet, owed = self._keys(hold)
        with self._connection.redis() as client:
            client.set(quiet, hold.id, px=_QUIET_MILLIS)
            client.delete(owed)

    def _keys(self, hold: EventView) -> tuple[str, str]:
        wave = f"{hold.plan_id}:{hold.data['wave'] or ''}"
        key = self._connection.key
        return (
            key("subscription", self._subscription, "quiet", wave),
            key("subscription", self._subscription, "owed", wave),
        )
