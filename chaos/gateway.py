"""The client that `ack` waits for. It serves a value of the store only some time after it is told of it."""

import random
import threading
import time
from collections.abc import Mapping

from chaos.evidence import Adoption

_LAG_SECONDS = (0.01, 0.3)


class Gateway:
    def __init__(self, values: Mapping[str, str | None]) -> None:
        """`values` is the store's contents, and changes with them."""
        self.log: list[Adoption] = []
        self._stored, self._served = values, dict(values)
        # No answer may fall between an adoption and its line in the log.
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
