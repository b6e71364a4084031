"""Measures what the count of tenants by version costs for a large fleet and for a small one."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from redis import Redis

from benchmarks.figures import median_millis, ratios, require, row, scaled, timed
from benchmarks.processes import redis_server
from benchmarks.suite.memory import used_memory
from executor import Client

ROUNDS = 5
_SMALL, _LARGE = 100, 100_000


def measure(rounds: int, scale: float) -> None:
    many = scaled(_LARGE, scale, least=2 * _SMALL)
    with _fleet(_SMALL) as (small, _), _fleet(many) as (large, size):
        calls = [partial(client.version_counts, "schema") for client in (small, large)]
        of_small, of_large = zip(*(median_millis(*calls) for _ in range(rounds)), strict=True)
        seconds, rows = timed(large.versions)
        require(len(rows) == many, "the list lacks some tenants")
    print("`version_counts` of a name with two versions")
    row(f"{_SMALL:,} tenants, ms", of_small)
    row(f"{many:,} tenants, ms", of_large)
    row("large over small", ratios(of_large, of_small), target="1.2 or less")
    row(f"listing all {many:,}, s", [seconds])
    row("Redis's memory for a tenant, bytes", [size / many])


@contextmanager
def _fleet(count: int) -> Iterator[tuple[Client, int]]:
    """Yields a client of a Redis of its own, and the bytes that the tenants' records take there."""
    tenants = [f"tenant-{number}" for number in range(count)]
    with redis_server() as url, Client(url) as client, Redis.from_url(url) as redis:
        before = used_memory(redis)
        client.record("schema", "41", tenants[::2])
        client.record("schema", "42", tenants[1::2])
        require(client.version_counts()[0].total == count, "the counts lack some tenants")
        yield client, used_memory(redis) - before
