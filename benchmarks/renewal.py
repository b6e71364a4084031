"""Keeps 10,000 keys alive, in a process of its own. Redis's own clock tells how punctual that was."""

import sched
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import quantiles

import redis

from executor.renewal import Renewer

KEYS = [f"renewal:{number}" for number in range(10_000)]
INTERVAL, TTL = 30, 90
SIDES = ("Renewer", "sched")
# Spread out, few keys share a pipeline. The rest of the interval is for reading their deadlines.
_SPREAD_SECONDS = 25
_ON_TIME_MS = 50


def measure(url: str, side: str) -> dict[str, float]:
    """Each renewal leaves a deadline, which is the time at which it landed plus the TTL."""
    command = [sys.executable, "-m", __name__, url, side]
    with redis.Redis.from_url(url) as server:
        pipe = server.pipeline(transaction=False)

        def deadlines() -> list[int]:
            for key in KEYS:
                pipe.pexpiretime(key)
            return list(pipe.execute())

        for key in KEYS:
            pipe.set(key, 1, ex=TTL - INTERVAL)
        pipe.execute()
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
            assert child.stdout is not None
            child.stdout.readline()
            first = deadlines()
            time.sleep(INTERVAL + 2)
            errors = [abs(now - then - INTERVAL * 1000) for now, then in zip(deadlines(), first, strict=True)]
            share, memory = map(float, child.communicate("")[0].split())
    return {
        f"within {_ON_TIME_MS} ms, %": 100 * sum(error <= _ON_TIME_MS for error in errors) / len(errors),
        "99th percentile, ms": quantiles(errors, n=100)[98],
        "of a core, %": share * 100,
        "peak memory, MB": memory,
    }


def _with_sched(server: redis.Redis) -> Callable[[str], None]:
    """The peer: the standard library's scheduler, and an EXPIRE at a time."""
    scheduler = sched.scheduler()
    timer = threading.Thread(target=scheduler.run, daemon=True)

    def renew(key: str, due: float) -> None:
        server.pexpire(key, TTL * 1000)
        scheduler.enterabs(due + INTERVAL, 0, renew, (key, due + INTERVAL))

    def register(key: str) -> None:
        renew(key, time.monotonic())
        if not timer.is_alive():
            timer.start()

    return register


def _keep_alive(url: str, side: str) -> None:
    """Until standard input closes. Then it prints its share of a core in one interval, and its memory."""
    server, started = redis.Redis.from_url(url), time.monotonic()
    register = (
        _with_sched(server)
        if side == "sched"
        else partial(Renewer(server).register, ttl=TTL, interval=INTERVAL)
    )
    for number, key in enumerate(KEYS):
        time.sleep(max(started + _SPREAD_SECONDS * number / len(KEYS) - time.monotonic(), 0))
        register(key)
    used = time.process_time()
    print("registered", flush=True)
    sys.stdin.read()
    # `getrusage` would count the parent's memory from before the exec.
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    print((time.process_time() - used) / INTERVAL, int(peak) * 1024 / 1e6)


if __name__ == "__main__":
    _keep_alive(*sys.argv[1:])
