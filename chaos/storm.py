"""Injects the faults in a seeded order, several at a time."""

import random
import threading
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from chaos.cluster import Cluster
from chaos.evidence import Diary, Fault, Kind
from chaos.faults import Strike, victims

_AT_ONCE = 3
_TRIES = 8


class Storm:
    """Injects faults in rounds, each of which has every kind once.

    All faults of the first round are the `worst` form of their kind, and half of the later ones are.
    """

    def __init__(self, cluster: Cluster, diary: Diary, seed: int, faults: int) -> None:
        self.faults: list[Fault] = []
        self._cluster, self._diary, self._seed = cluster, diary, seed
        self._busy: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._stopping = threading.Event()
        self._pool = ThreadPoolExecutor(_AT_ONCE)
        rng = random.Random(f"storm {seed}")
        kinds = [kind for _ in range(0, faults, len(Kind)) for kind in rng.sample(list(Kind), len(Kind))]
        self._strikes: list[Future[None]] = []
        for number, kind in enumerate(kinds[:faults]):
            victim = rng.choice(victims(cluster, kind))
            self._strikes.append(self._pool.submit(self._strike, number, kind, victim, self._busy[victim]))

    def over(self) -> bool:
        """Returns whether all faults are over. Raises any error that injecting one has caused."""
        done = [strike.result() for strike in self._strikes if strike.done()]
        return len(done) == len(self._strikes)

    def _strike(self, number: int, kind: Kind, victim: str, busy: threading.Lock) -> None:
        rng = random.Random(f"fault {self._seed} {number}")
        worst = number < len(Kind) or rng.random() < 0.5
        for _ in range(_TRIES):
            if self._stopping.wait(rng.uniform(0, 1)):
                return
            strike = Strike(self._cluster, self._diary, kind, victim, rng, worst)
            with busy:
                strike.inject()
            if strike.fault:
                self.faults.append(strike.fault)
                return

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        """Waits for the faults under way, because they may start a process that the cluster must stop."""
        self._stopping.set()
        self._pool.shutdown(cancel_futures=True)
