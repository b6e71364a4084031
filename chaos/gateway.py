"""The gateway is what an `ack` step waits for. It serves a stored value shortly after it is notified."""

import random
import threading
import time
from collections.abc import Mapping

from chaos.evidence import Adoption

_LAG_SECONDS = (0.01, 0.3)


class Gateway:
    def __init__(self, values: Mapping[str, str | None]) -> None:
        """`values` is a live view of the store's contents."""
        self.log: list[Adoption] = []
        self._stored, self._served = values, dict(values)
        # The lock keeps a value from being served before its adoption is logged.
        self._lock = threading.Lock()

    def tell(self, location: str) -> None:
        threading.Timer(random.uniform(*_LAG_SECONDS), self._adopt, [location]).start()

    def serve(self, location: str) -> str | None:
        with self._lock:
            return self._served.get(location)

    def _adopt(self, location: str) -> None:
        with self._lock:
            self._served[location] = value = self._stored.get(location)
            self.log.append(Adoption(time.time(), location, value))
