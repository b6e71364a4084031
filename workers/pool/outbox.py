"""Sends messages to another process in batches."""

import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue


class Outbox:
    """Sends from a thread of its own, so that no sender waits. What gathers meanwhile goes as one list."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._queue = connection, SimpleQueue[object]()
        self.put = self._queue.put
        self._thread = threading.Thread(target=self._send, name="outbox", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self.put(None)
        self._thread.join()

    def _send(self) -> None:
        with suppress(OSError):  # The other process has died.
            while batch := [self._queue.get()]:
                batch += [self._queue.get() for _ in range(self._queue.qsize())]
                self._connection.send([item for item in batch if item is not None])
                if batch[-1] is None:
                    return
