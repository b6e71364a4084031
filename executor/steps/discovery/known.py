"""Stores the instances that Nacos last listed to any worker, for use during an outage of Nacos."""

import json
from collections.abc import Callable
from hashlib import sha256

from executor.domain.events import Millis
from executor.ledger.codec import DATA
from executor.ledger.connection import Connection


class KnownInstances:
    def __init__(self, ledger: Callable[[], Connection], identity: list[str], seconds: float) -> None:
        """`identity` is what Nacos is asked for.

        A name would not do, as workers may define it differently.
        """
        self._ledger, self._seconds = ledger, seconds
        self._digest = sha256(json.dumps(identity).encode()).hexdigest()[:32]

    def now(self) -> Millis:
        return self._ledger().now()

    def keep(self, instances: list[str], asked_at: Millis) -> None:
        """Stores the list, scored by its time, so that a slow worker cannot replace a newer one."""
        with self._ledger().redis() as client, client.pipeline() as pipe:
            pipe.zadd(self._key, {DATA.encode({"instances": instances}): asked_at}, gt=True)
            pipe.zremrangebyrank(self._key, 0, -2).expire(self._key, round(self._seconds)).execute()

    def read(self) -> list[str]:
        with self._ledger().redis() as client:
            newest = client.zrange(self._key, -1, -1)
        return list(DATA.decode(newest[0])["instances"]) if newest else []

    @property
    def _key(self) -> str:
        return self._ledger().key("listed", self._digest)
