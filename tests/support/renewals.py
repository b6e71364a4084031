"""Runs the renewals of `renew` steps by hand."""

from executor.ledger.renewals import Renewals

RENEW = {"type": "renew", "keys": "lease", "ttl": "1h"}
LONG = {"type": "wait", "duration": "50m"}


def take_early(bench):
    for task_id in bench.redis.zrange("executor:renewals", 0, -1):
        bench.redis.zadd("executor:renewals", {task_id: 0})
    return Renewals(bench.system.connection).take()[0]


def land(bench, renewal):
    renewer = bench.system.key_renewer()
    renewer._start(renewal)
    renewer._pools[None].shutdown()
