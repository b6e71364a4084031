"""Measures the memory that a finished tenant of three stages uses in Redis."""

import re
from collections import Counter
from functools import partial
from typing import Any

import redis

from benchmarks import rollout, workload
from benchmarks.figures import Figures, interleave, scaled, table
from benchmarks.processes import connect, wait_until, worker
from executor import Client

ROUNDS = 1
# With this few tenants the feed keeps all of their events, so its cost is counted in full.
_TENANTS = 1000
_USED = "by used_memory"
_LEAST_SHOWN = 5


def measure(rounds: int, scale: float) -> None:
    count = scaled(_TENANTS, scale)
    no_op, writing = workload.no_op_plan(count), workload.no_op_plan(count)
    # A write also leaves a record in the undo journal.
    writing["stages"][0]["steps"] = [{"type": "redis_write", "key": "cfg:{{ tenant.id }}", "value": "new"}]
    sides = {"no-op stages": partial(_left_by, no_op), "one stage writes a key": partial(_left_by, writing)}
    title = f"Bytes in Redis for each of {count:,} finished tenants"
    table(title, interleave(rounds, sides), {_USED: "8,000 or less"})


def _left_by(plan: dict[str, Any]) -> Figures:
    count = len(plan["tenants"])
    with connect() as server, Client() as client:
        # Warm up first, because Redis allocates some memory on its first use of each script and command.
        with worker("workers"):
            rollout.roll_out(client, plan | {"tenants": workload.tenants(workload.WARM_UP_TENANTS)})
        server.flushall()
        before = used_memory(server)
        with worker("workers"):
            ended = rollout.roll_out(client, plan)
        used = used_memory(server) - before
        rollout.require_stages(client, ended.id, count * workload.STAGES)
        kinds = _by_kind(server)
    shown = {f"  {kind}": size for kind, size in kinds.most_common() if size >= _LEAST_SHOWN * count}
    sizes = {_USED: used, **shown, "  other keys, and Redis's own tables": used - sum(shown.values())}
    return {label: size / count for label, size in sizes.items()}


def used_memory(server: redis.Redis) -> int:
    """Returns Redis's memory, without the buffers of connections and of the append-only file, which vary."""
    wait_until(lambda: not server.info("memory")["lazyfree_pending_objects"], "Redis to free its memory")
    info = server.info("memory")
    return int(info["used_memory"] - info["mem_clients_normal"] - info["mem_aof_buffer"])


def _by_kind(server: redis.Redis) -> Counter[str]:
    keys, kinds = set(server.scan_iter(count=1000)), Counter[str]()
    with server.pipeline(transaction=False) as pipe:
        for key in keys:
            pipe.memory_usage(key, samples=0)
        for key, size in zip(keys, pipe.execute(), strict=True):
            kinds[re.sub(r"[0-9a-f]{16}[-0-9]*|\b[0-9]+\b", "*", key)] += size or 0
    return kinds
