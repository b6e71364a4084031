"""Runs the same rollouts on DBOS, as one queued workflow for each tenant. This peer is optional."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import psutil
import sqlalchemy
import urllib3
from dbos import DBOS, DBOSClient

from benchmarks import workload
from benchmarks.figures import require
from benchmarks.processes import connect, running, wait_until
from examples.postgres import postgres

_APP = "bench"
# DBOS runs workflows on threads, so it needs a process for each core that a prefork pool could use.
_PROCESSES = min(os.cpu_count() or 1, 4)
# By default DBOS polls its queues once a second, and would be idle in between.
_POLL_SECONDS = 0.1
# This many workflows keep a process busy from one poll to the next.
_WORKFLOWS_A_PROCESS = 64
_ENQUEUED_TOGETHER = 50
_redis, _http = connect(), urllib3.PoolManager(maxsize=workload.WINDOW)


@DBOS.step()
def no_op(tenant: str) -> None:
    pass


@DBOS.step()
def switch(tenant: str, version: str) -> None:
    _redis.set(f"cfg:{tenant}", version)
    _redis.publish("changed", f"{tenant} {version}")


@DBOS.step()
def has_adopted(url: str, version: str) -> bool:
    return bool(_http.request("GET", url).json()["version"] == version)


@DBOS.workflow(name="no_ops")
def no_ops(tenant: str) -> None:
    for _ in range(workload.STAGES):
        no_op(tenant)


@DBOS.workflow(name="skewed")
def skewed(tenant: str, version: str, fleet_url: str) -> None:
    switch(tenant, version)
    while not has_adopted(f"{fleet_url}/health/{tenant}", version):
        DBOS.sleep(workload.CHECK_SECONDS)


@dataclass(frozen=True)
class Deployment:
    client: DBOSClient
    engine: sqlalchemy.Engine
    database: psutil.Process
    workers: list[psutil.Process]

    def run(self, workflow: str, tenants: list[str], *arguments: str) -> None:
        """Enqueues the workflow for each tenant, on the queue of the same name, and waits for success."""
        options = {"workflow_name": workflow, "queue_name": workflow}
        for start in range(0, len(tenants), _ENQUEUED_TOGETHER):
            with self.engine.begin() as transaction:
                for tenant in tenants[start : start + _ENQUEUED_TOGETHER]:
                    self.client.enqueue_in_transaction(transaction, options, tenant, *arguments)
        unfinished = "workflow_status WHERE status IN ('ENQUEUED', 'PENDING')"
        wait_until(
            lambda: not self._select(f"EXISTS (SELECT FROM dbos.{unfinished})"), "DBOS's workflows", 3600
        )
        require(
            not self._select("count(*) FROM dbos.workflow_status WHERE status <> 'SUCCESS'"),
            "a workflow failed",
        )

    def steps_recorded(self) -> int:
        return self._select("count(*) FROM dbos.operation_outputs")

    def _select(self, selection: str) -> int:
        with self.engine.connect() as connection:
            return int(connection.exec_driver_sql(f"SELECT {selection}").scalar_one())


@contextmanager
def warm_deployment(workflow: str) -> Iterator[Deployment]:
    with ExitStack() as stack:
        # This makes PostgreSQL about as durable as the benchmarks' Redis, which syncs its log once a second.
        server = stack.enter_context(postgres(synchronous_commit="off", max_connections=200))
        url, database = server.url().replace("://", "+psycopg://"), psutil.Process(server.pid)
        workers = []
        for number in range(_PROCESSES):
            # Start the workers one at a time, because the first creates the tables.
            command = [sys.executable, "-m", __name__, url, workflow, f"worker-{number}"]
            workers.append(stack.enter_context(running(command)))
            wait_until(lambda: _redis.delete("dbos:started"), "a DBOS worker to start")
        engine = sqlalchemy.create_engine(url)
        stack.callback(engine.dispose)
        client = DBOSClient(system_database_engine=engine, application_name=_APP)
        stack.callback(client.destroy)
        deployment = Deployment(client, engine, database, workers)
        deployment.run("no_ops", workload.tenants(workload.WARM_UP_TENANTS))
        yield deployment


def _work(url: str, workflow: str, name: str) -> None:
    # DBOS contacts other hosts only if it has OTLP, a Conductor key or its cloud's variables. Here it has
    # none.
    DBOS(
        config={
            "name": _APP,
            "system_database_url": url,
            "executor_id": name,
            "application_version": "1",
            "enable_otlp": False,
            "log_level": "ERROR",
        }
    )
    DBOS.launch()
    DBOS.register_queue("no_ops", worker_concurrency=_WORKFLOWS_A_PROCESS, polling_interval_sec=_POLL_SECONDS)
    if workflow == "skewed":
        DBOS.register_queue("skewed", global_concurrency=workload.WINDOW, polling_interval_sec=_POLL_SECONDS)
    _redis.set("dbos:started", 1)
    signal.pause()


if __name__ == "__main__":
    _work(*sys.argv[1:])
