"""Pytest fixtures for testing plans and custom steps.

To use them, put `pytest_plugins = ["executor.testing"]` in conftest.py.
"""

import os
import threading
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

import pytest
import redis

from executor.broker.dispatch import Broker
from executor.client import Client
from executor.client.actor import Actor
from executor.client.system import LazySystem, System
from executor.domain.errors import BadInput
from executor.domain.spec import PlanDefinition
from executor.domain.values import listed
from executor.engine import upkeep
from executor.engine.admit import admit
from executor.engine.upkeep.service import ServiceThread
from executor.ledger.admission import Admitted, StageMessage
from executor.ledger.celery_names import all_queues, queue_names_of
from executor.ledger.claims import Commit, Receipt
from executor.ledger.tasks import Tasks
from executor.local.store import start_in_memory
from executor.local.worker import OnDemand
from executor.net.redis_url import connect
from executor.settings import MEMORY_URL
from executor.templates.secrets import lacking_in

__all__ = ["executor_client", "executor_connections", "executor_longest_wait", "executor_real_connections"]

_ROUND_SECONDS = 0.01


@pytest.fixture
def executor_longest_wait() -> float:
    """Caps waits, polls and retry delays at this many seconds. Override it to change the cap."""
    return 0.05


@pytest.fixture
def executor_real_connections() -> Collection[str]:
    """Names the `connections` that stay real. Override it to list some."""
    return ()


@pytest.fixture
def executor_connections(executor_client: Client) -> Iterator[dict[str, redis.Redis]]:
    """Gives a Redis client for each of the `connections`, with which a test can set and check values."""
    with ExitStack() as opened:
        yield {
            name: opened.enter_context(connect(url, decode_responses=True))
            for name, url in executor_client._settings.connections.items()
        }


@pytest.fixture
def executor_client(
    executor_longest_wait: float, executor_real_connections: Collection[str]
) -> Iterator[Client]:
    """Gives a Client on a Redis in memory. Each of the `connections` gets another Redis in memory.

    While the client waits, steps run in this process, so the test's patches apply to them.
    """
    with ExitStack() as opened:
        client = Client(MEMORY_URL)
        settings, real = client._settings, listed(executor_real_connections)
        connections = {
            name: url if name in real else opened.enter_context(closing(start_in_memory())).url
            for name, url in settings.connections.items()
        }
        client._act_as(
            Actor(LazySystem(settings.model_copy(update={"connections": connections})), client._entry_point)
        )
        opened.enter_context(client)
        system = client._system.get()
        system.local_worker = _InProcessWorker(system, executor_longest_wait)
        yield client


class _TasksWithShortWaits(Tasks):
    longest_wait: float

    def commit(self, commit: Commit, token: str) -> Receipt:
        return super().commit(replace(commit, delay=min(commit.delay, self.longest_wait)), token)


class _InProcessBroker(Broker):
    """Keeps the stage messages in a queue of this process."""

    def __init__(self) -> None:
        self.stage_messages = deque[StageMessage]()

    def send(self, chains: Sequence[tuple[Admitted, PlanDefinition | None]]) -> None:
        self.stage_messages += [task.stage_message for task, _ in chains]

    def mark_failed(self, stage_message: StageMessage, why: str) -> None:
        """There is no Celery result to mark."""


class _InProcessWorker(OnDemand):
    """Stands in for a worker that runs one stage at a time."""

    shares_memory = True

    def __init__(self, system: System, longest_wait: float) -> None:
        super().__init__()
        tasks = _TasksWithShortWaits(system.connection)
        tasks.longest_wait = longest_wait
        broker = _InProcessBroker()
        system.engine = replace(system.engine, tasks=tasks, broker=broker)
        self._system, self._stage_messages = system, broker.stage_messages
        self._queues = set(all_queues(system.settings.namespace))
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None

    @property
    def running(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    def require(self, variables: set[str]) -> None:
        if missing := lacking_in(os.environ, variables):
            raise BadInput(f"The plan needs {', '.join(missing)}. Set that with monkeypatch.setenv.")

    def ensure_running(self, queues: Collection[str] = ()) -> None:
        with self._lock:
            self._queues.update(queues)
            if not self.running:
                self._stopping.clear()
                self._thread = threading.Thread(target=self._work, name="executor-worker", daemon=True)
                self._thread.start()

    def kill(self) -> None:
        self._stopping.set()
        if self._thread:
            self._thread.join()

    def _work(self) -> None:
        system = self._system
        runner, confirmer, queues = system.stage_runner(), system.confirmer(), self._queues
        key_renewer = ServiceThread(system.key_renewer().service())
        key_renewer.start()
        try:
            while not self._stopping.wait(0 if self._stage_messages else _ROUND_SECONDS):
                if self._stage_messages:
                    runner.run(self._stage_messages.popleft())
                    continue
                system.backlog.register("pytest", queues, 1)
                upkeep.recover(system.engine)
                upkeep.advance_plans(system.engine)
                confirmer.confirm_due(queue_names_of(system.settings.namespace, queues))
                admit(system.engine)
        finally:
            key_renewer.stop()
            key_renewer.join()
            system.backlog.register("pytest", queues, 0)
