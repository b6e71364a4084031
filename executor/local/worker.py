"""The on-demand worker, which a waiting command starts when no worker is running."""

import tempfile
import threading
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import IO

from executor.domain.errors import BadInput, ExecutorError
from executor.local.processes import Child, local_worker_arguments

_STARTS = 3
# Tells a worker that it was started for one plan, and may lack what other plans need.
ON_DEMAND_VARIABLE = "_EXECUTOR_ON_DEMAND"


class OnDemand(ABC):
    """A worker that the waiting threads of a process share. It stops when the last of them is done."""

    # True if the worker runs inside this process, and so has all its custom steps, however they were defined.
    shares_memory = False

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    @contextmanager
    def available(self) -> Iterator[None]:
        with self._lock:
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._retire()

    @property
    @abstractmethod
    def running(self) -> bool: ...

    @abstractmethod
    def require(self, variables: set[str]) -> None: ...

    @abstractmethod
    def ensure_running(self, queues: Collection[str] = ()) -> None:
        """Starts the worker if needed, on the default queues and `queues`."""

    @abstractmethod
    def kill(self) -> None: ...

    def _retire(self) -> None:
        self.kill()


def _new_log() -> IO[bytes]:
    try:
        return tempfile.TemporaryFile()
    except OSError as error:
        raise ExecutorError(
            f"No worker can be started, because its log file cannot be created: {error.strerror}. "
            "Free some disk space or set TMPDIR; `executor wait` then goes on with the plan."
        ) from None


class LocalWorker(OnDemand):
    """An on-demand worker in a child process."""

    def __init__(self, environment: dict[str, str], queues: Collection[str]) -> None:
        super().__init__()
        self._usual, self._queues = queues, set(queues)
        self._environment = {**environment, ON_DEMAND_VARIABLE: "1"}
        self._starts = 0
        self._child: Child | None = None
        self._log: IO[bytes] | None = None

    @property
    def running(self) -> bool:
        child = self._child
        return child is not None and child.running

    def require(self, variables: set[str]) -> None:
        """Raises BadInput if the worker would lack a secret. It would leave every tenant half changed."""
        from executor.templates.secrets import lacking_in

        if missing := lacking_in(self._environment, variables):
            raise BadInput(
                f"No worker is running, and one started here would lack {', '.join(missing)}. "
                "Set that, or start a worker that has it."
            )

    def ensure_running(self, queues: Collection[str] = ()) -> None:
        with self._lock:
            if self.running and self._queues.issuperset(queues):
                return
            if self.running:
                self._starts = 0
            self._queues.update(queues)
            if self._log and self._starts >= _STARTS:
                self._log.seek(0)
                last = self._log.read()[-2000:].decode(errors="replace")
                raise ExecutorError(f"The worker keeps exiting. The end of its log:\n{last}")
            self._stop()
            self._starts += 1
            self._log = _new_log()
            arguments = [*local_worker_arguments(), f"--queues={','.join(sorted(self._queues))}"]
            self._child = Child(arguments, self._environment, self._log)

    def kill(self) -> None:
        if child := self._child:
            child.kill()

    def _retire(self) -> None:
        self._starts, self._queues = 0, set(self._usual)
        self._stop()

    def _stop(self) -> None:
        child, log, self._child, self._log = self._child, self._log, None, None
        if child and log:
            with log:
                child.stop()
