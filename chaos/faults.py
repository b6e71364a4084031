"""Injects faults. A fault is recorded only if it hit something, and is over when its method returns."""

import os
import random
import secrets
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

import psutil
from redis import OutOfMemoryError

from chaos import plans
from chaos.cluster import LEASE_SECONDS, Cluster
from chaos.commands import kill_a_command
from chaos.evidence import CACHE, COMMAND, LEDGER, STORE, TARGET, Act, Diary, Fault, Kind, Request
from chaos.processes import Process
from chaos.snapshots import lose_writes
from chaos.target import Mood
from chaos.waiting import patiently, within
from executor import Refused, TaskStatus

_AIM_SECONDS = 15
_SUBMITS = 20
# The queues that Executor fills from its ledger. The control queue is left out, because a sender's message
# exists nowhere else, and so could not be recovered.
_QUEUES = ["executor:requests:wakeups", "executor.rollback", "executor.stages"]
_LATE_STAGES = {Kind.LATE_REQUEST: "switch", Kind.LATE_STEP: "migrate", Kind.LATE_JOB: "reindex"}
_DELETE = "return redis.call('DEL', unpack(KEYS))"
# Puts a copy of each message at both ends of its queue. One copy is then delivered at once, and the other
# after the original has had time to run.
_DUPLICATE = """
local copied = 0
for _, queue in ipairs(KEYS) do
  for _, message in ipairs(redis.call('LRANGE', queue, 0, -1)) do
    redis.call('RPUSH', queue, message)
    redis.call('LPUSH', queue, message)
    copied = copied + 1
  end
end
return copied
"""


def victims(cluster: Cluster, kind: Kind) -> list[str]:
    workers, beats = [worker.name for worker in cluster.workers], [beat.name for beat in cluster.beats]
    match kind:
        case Kind.KILL_WORKER | Kind.FREEZE_WORKER | Kind.RESTART_WORKER | Kind.KILL_CHILD:
            return workers
        case Kind.KILL_AMID_SUBMITS | Kind.DEPLOY:
            return workers
        case Kind.KILL_BEAT | Kind.FREEZE_BEAT | Kind.RESTART_BEAT:
            return beats
        case Kind.SLOW_TARGET | Kind.FLAKY_TARGET:
            return [TARGET]
        case Kind.LATE_REQUEST | Kind.LATE_STEP | Kind.LATE_JOB:
            return [_LATE_STAGES[kind]]
        case Kind.KILL_COMMAND:
            return [COMMAND]
        case Kind.LOSE_WRITES:
            return [CACHE]
    return [STORE if kind is Kind.DROP_STORE else LEDGER]


class Strike:
    """Injects one fault. If `worst`, a worker is hit during a request, and an outage outlasts the lease."""

    def __init__(
        self, cluster: Cluster, diary: Diary, kind: Kind, victim: str, rng: random.Random, worst: bool
    ) -> None:
        self.fault: Fault | None = None
        self._diary = diary
        self._cluster, self._kind, self._victim, self._random, self._worst = cluster, kind, victim, rng, worst
        self._seconds = rng.uniform(LEASE_SECONDS + 0.5 if worst else 0.3, LEASE_SECONDS + 1.5)
        self._ledger: Any = cluster.ledger.client

    def inject(self) -> None:
        injectors: dict[Kind, Callable[[], None]] = {
            Kind.KILL_WORKER: self._kill,
            Kind.KILL_CHILD: self._kill_child,
            Kind.FREEZE_WORKER: self._freeze,
            Kind.RESTART_WORKER: self._restart,
            Kind.KILL_AMID_SUBMITS: self._kill_amid_submits,
            Kind.DEPLOY: self._deploy,
            Kind.KILL_COMMAND: self._kill_command,
            Kind.KILL_BEAT: self._kill,
            Kind.FREEZE_BEAT: self._freeze,
            Kind.RESTART_BEAT: self._restart,
            Kind.DROP_LEDGER: lambda: self._drop_connections(self._ledger),
            Kind.DROP_STORE: lambda: self._drop_connections(self._cluster.store.client),
            Kind.DELETE_MESSAGES: lambda: self._tamper(_DELETE, _QUEUES),
            Kind.DUPLICATE_MESSAGES: lambda: self._tamper(_DUPLICATE, [*_QUEUES, "executor.control"]),
            Kind.KILL_REDIS: self._kill_redis,
            Kind.FILL_REDIS: self._fill_redis,
            Kind.LOSE_WRITES: self._lose_writes,
            Kind.SLOW_TARGET: lambda: self._upset_target(Mood.SLOW),
            Kind.FLAKY_TARGET: lambda: self._upset_target(Mood.FLAKY),
            **dict.fromkeys(_LATE_STAGES, self._delay_effect),
        }
        injectors[self._kind]()

    def _record(self, began: float) -> None:
        self.fault = Fault(self._kind, self._victim, began, time.time())

    @contextmanager
    def _process(self) -> Iterator[Process]:
        cluster = self._cluster
        process = next(
            process for process in (*cluster.workers, *cluster.beats) if process.name == self._victim
        )
        process.revive()
        yield process
        process.revive()

    def _aim(self, process: Process) -> AbstractContextManager[object]:
        if self._worst and process in self._cluster.workers:
            return self._cluster.target.catch(lambda request: request.worker == process.name)
        return nullcontext()

    def _kill(self) -> None:
        with self._process() as process, self._aim(process):
            began = time.time()
            process.kill()
            self._record(began)

    def _kill_child(self) -> None:
        with (
            self._process() as process,
            self._aim(process),
            suppress(psutil.NoSuchProcess, ProcessLookupError),
        ):
            # Of a worker's other processes, only those of its pool are in its process group.
            descendants = psutil.Process(process.pid).children(recursive=True)
            if children := [child for child in descendants if os.getpgid(child.pid) == process.pid]:
                began = time.time()
                self._random.choice(children).kill()
                # The pool takes a moment to notice, and may hand the dead process a stage meanwhile.
                time.sleep(0.5)
                self._record(began)

    def _freeze(self) -> None:
        with self._process() as process:
            with self._aim(process):
                process.send(signal.SIGSTOP)
                began = time.time()
            time.sleep(self._seconds)
            process.send(signal.SIGCONT)
            self._record(began)

    def _restart(self) -> None:
        with self._process() as process:
            began = time.time()
            process.shut_down()
            self._record(began)

    def _kill_amid_submits(self) -> None:
        """Kills the worker after it has received a submit request, and before it has answered."""
        with self._process() as process:
            for _ in range(_SUBMITS):
                name = f"sent-{secrets.token_hex(4)}"
                patiently(partial(self._cluster.sender.send, plans.idle(name, [name])))
                if within(0.1, lambda: process.is_running("executor.submit_plan"), every=0.002):
                    began = time.time()
                    process.kill()
                    return self._record(began)
        return None

    def _deploy(self) -> None:
        """Switches one worker to the other release, so one release may plan an undo that the other runs."""
        with self._process() as process:
            began = time.time()
            process.env["CHAOS_RELEASE"] = "1" if process.env.get("CHAOS_RELEASE") == "2" else "2"
            process.shut_down()
            self._record(began)

    def _kill_command(self) -> None:
        began = time.time()
        self._diary.commands.append(command := kill_a_command(self._cluster, self._random))
        if command.part_done:
            self._record(began)

    def _lose_writes(self) -> None:
        began = time.time()
        self._diary.losses.append(loss := lose_writes(self._cluster))
        if loss.lost:
            self._record(began)

    def _delay_effect(self) -> None:
        """Delays a step's effect at the target.

        If `worst`, the Task is terminated and rolled back meanwhile. Otherwise the step times out.
        """
        client = self._cluster.client

        def wanted(request: Request) -> bool:
            return request.unit == self._victim and request.label.startswith("rollout")

        with self._cluster.target.catch(wanted) as request, suppress(Refused):
            if not request:
                return
            if self._worst:
                self._diary.acts.append(Act("terminate amid a late effect", request.plan, time.time(), True))
                patiently(lambda: client.rollback(request.plan, tenants=[request.tenant], terminate=True))

            def status() -> TaskStatus:
                return patiently(lambda: client.tasks(request.plan, tenants=[request.tenant]))[0].status

            # Executor waits for a Celery task, so that is delayed just long enough to show it if Executor did
            # not. A custom step is delayed until it has been ended.
            overtaken = self._kind is Kind.LATE_REQUEST
            seconds = _AIM_SECONDS if overtaken else self._seconds + plans.STAGE_SECONDS * (not self._worst)
            within(seconds, lambda: status().ended, every=0.2)
            if not (overtaken and self._worst) or status() is TaskStatus.ROLLED_BACK:
                self._record(request.at)

    def _drop_connections(self, server: Any) -> None:
        began, dropped = time.time(), 0
        for _ in range(self._random.randint(1, 5)):
            own_id = server.client_id()
            # The flag O marks the MONITOR connection, which is the store's log.
            others = [
                client["id"]
                for client in server.client_list()
                if int(client["id"]) != own_id and "O" not in client["flags"]
            ]
            with server.pipeline() as pipe:
                for other in others:
                    pipe.client_kill_filter(_id=other)
                dropped += sum(pipe.execute())
            time.sleep(0.2)
        if dropped:
            self._record(began)

    def _tamper(self, script: str, queues: list[str]) -> None:
        began = time.time()
        if within(_AIM_SECONDS, lambda: self._ledger.eval(script, len(queues), *queues), every=0.005):
            self._record(began)

    def _kill_redis(self) -> None:
        began = time.time()
        self._cluster.ledger.kill()
        time.sleep(self._seconds)
        self._cluster.ledger.revive()
        self._record(began)

    def _fill_redis(self) -> None:
        """Fills Redis, and refills it as memory is freed, so that writes fail at any point of the work."""
        ledger, began, own_refusals = self._ledger, time.time(), 0

        def others_refused() -> bool:
            nonlocal own_refusals
            try:
                while True:
                    ledger.rpush("ballast", "x" * 20_000)
            except OutOfMemoryError:
                own_refusals += 1
            return refusals() - before > own_refusals

        def refusals() -> int:
            return int(ledger.info("errorstats").get("errorstat_OOM", {}).get("count", 0))

        before = refusals()
        ledger.config_set("maxmemory", ledger.info("memory")["used_memory"] + 1_000_000)
        hit = within(_AIM_SECONDS, lambda: others_refused() and time.time() > began + self._seconds)
        ledger.delete("ballast")
        ledger.config_set("maxmemory", 0)
        if hit:
            self._record(began)

    def _upset_target(self, mood: Mood) -> None:
        target, began = self._cluster.target, time.time()
        target.mood, spoilt = mood, target.spoilt
        time.sleep(self._seconds / 2)
        hit = within(_AIM_SECONDS, lambda: target.spoilt > spoilt)
        target.mood = Mood.WELL
        if hit:
            self._record(began)
