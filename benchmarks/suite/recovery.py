"""Measures how soon a stage runs again after its worker is killed in the middle of it."""

import random
import threading
import time

from benchmarks import rollout
from benchmarks.figures import Figures, gather, require, table
from benchmarks.processes import connect, family, kill, redis_server, wait_until, worker
from examples.server import Call, JsonServer, Reply
from executor import Client

ROUNDS = 3
# The default lease would only add waiting, because all leases of 1.5 s or more are renewed equally often.
_LEASE_SECONDS = 3
_BEYOND_THE_LEASE = "less the lease, s"


class _Tarpit(JsonServer):
    """Leaves the first request unanswered until the server closes, so that its stage stays running."""

    def __init__(self) -> None:
        self.arrivals: list[float] = []
        self._closing = threading.Event()
        super().__init__()

    def answer(self, call: Call) -> Reply:
        self.arrivals.append(time.monotonic())
        if len(self.arrivals) == 1:
            self._closing.wait()
        return Reply({})

    def handle_error(self, *request: object) -> None:
        """Ignores the error from answering the first caller, which has been killed by then."""

    def server_close(self) -> None:
        self._closing.set()
        super().server_close()


def measure(rounds: int, scale: float) -> None:
    samples = gather(_recover() for _ in range(rounds))
    title = f"Recovery from kill -9, with a lease of {_LEASE_SECONDS} s"
    table(title, {"Executor": samples}, {_BEYOND_THE_LEASE: "2 or less"})


def _recover() -> Figures:
    settings = {"EXECUTOR_LEASE_SECONDS": str(_LEASE_SECONDS)}
    with (
        # The Redis is new, because a worker that an earlier round killed would still be registered.
        redis_server() as url,
        connect(url) as server,
        Client(url) as client,
        _Tarpit() as tarpit,
        worker("workers", EXECUTOR_REDIS_URL=url, **settings) as victim,
    ):
        stage = {"name": "call", "steps": [{"type": "http", "url": tarpit.url, "timeout": 300}]}
        plan = client.submit({"name": "recovery", "version": "1", "tenants": ["held"], "stages": [stage]})
        wait_until(lambda: tarpit.arrivals, "the stage to start")
        with worker("workers", EXECUTOR_REDIS_URL=url, **settings):
            wait_until(lambda: rollout.registered_workers(server) == 2, "the second worker to start")
            # Kill at a random point between two renewals of the lease.
            time.sleep(random.random())
            require(len(tarpit.arrivals) == 1, "the stage ran again before the kill")
            killed_at = time.monotonic()
            kill(family(victim))
            rollout.finish(client, plan.id)
        require(len(rollout.events_of(client, plan.id, "TaskWorkerLost")) == 1, "no worker was lost")
        _, again_at = tarpit.arrivals
    seconds = again_at - killed_at
    return {"until the stage runs again, s": seconds, _BEYOND_THE_LEASE: seconds - _LEASE_SECONDS}
