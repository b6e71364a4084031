"""Measures how punctually a process renews thousands of keys, by Redis's own clock."""

import os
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

from benchmarks.figures import Figures, interleave, scaled, table
from executor.renewal import Renewer

ROUNDS = 1
_KEYS, _INTERVAL, _TTL = 3000, 9, 90
# Keys are registered over this share of the interval, so that few of them share a pipeline. The rest of the
# interval is for reading their deadlines.
_SPREAD = 5 / 6
_ON_TIME_MS = 50


def measure(rounds: int, scale: float) -> None:
    count, interval = scaled(_KEYS, scale), scaled(_INTERVAL, scale, least=6)
    url = os.environ["EXECUTOR_REDIS_URL"]
    sides = {side: partial(_renew, url, side, count, interval) for side in ("Renewer", "sched")}
    table(f"Renewal of {count:,} keys every {interval} s", interleave(rounds, sides))


def _keys(count: int) -> list[str]:
    return [f"renewal:{number}" for number in range(count)]


def _renew(url: str, side: str, count: int, interval: int) -> Figures:
    """Times the renewals by the keys' deadlines. A deadline is the time of the last renewal plus the TTL."""
    command = [sys.executable, "-m", __name__, url, side, str(count), str(interval)]
    with redis.Redis.from_url(url) as server:
        pipe = server.pipeline(transaction=False)

        def deadlines() -> list[int]:
            for key in _keys(count):
                pipe.pexpiretime(key)
            return list(pipe.execute())

        for key in _keys(count):
            pipe.set(key, 1, ex=_TTL - interval)
        pipe.execute()
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
            assert child.stdout is not None
            child.stdout.readline()
            first = deadlines()
            time.sleep(interval * 16 / 15)
            errors = [abs(now - then - interval * 1000) for now, then in zip(deadlines(), first, strict=True)]
            share, memory = map(float, child.communicate("")[0].split())
    return {
        f"within {_ON_TIME_MS} ms, %": 100 * sum(error <= _ON_TIME_MS for error in errors) / len(errors),
        "99th percentile, ms": quantiles(errors, n=100)[98],
        "of a core, %": share * 100,
        "peak memory, MB": memory,
    }


def _with_sched(server: redis.Redis, interval: int) -> Callable[[str], None]:
    """Returns the peer's `register`. The peer uses the standard `sched` module, and one PEXPIRE at a time."""
    scheduler = sched.scheduler()
    timer = threading.Thread(target=scheduler.run, daemon=True)

    def renew(key: str, due: float) -> None:
        server.pexpire(key, _TTL * 1000)
        scheduler.enterabs(due + interval, 0, renew, (key, due + interval))

    def register(key: str) -> None:
        renew(key, time.monotonic())
        if not timer.is_alive():
            timer.start()

    return register


def _keep_alive(url: str, side: str, count: int, interval: int) -> None:
    """Renews the keys until standard input closes. Then prints its share of a core, and its peak memory."""
    server, started = redis.Redis.from_url(url), time.monotonic()
    register = (
        _with_sched(server, interval)
        if side == "sched"
        else partial(Renewer(server).register, ttl=_TTL, interval=interval)
    )
    for number, key in enumerate(_keys(count)):
        time.sleep(max(started + _SPREAD * interval * number / count - time.monotonic(), 0))
        register(key)
    used = time.process_time()
    print("registered", flush=True)
    sys.stdin.read()
    # `getrusage` would count the parent's memory from before the exec.
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    print((time.process_time() - used) / interval, int(peak) * 1024 / 1e6)


if __name__ == "__main__":
    _keep_alive(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
