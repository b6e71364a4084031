"""Finds the named connections that lead to a Redis Cluster.

A cluster cannot take `redis_write`, because one script must write both the key and the plan's marks.
"""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from executor.net.redis_role import ServerRole, role_of
from executor.net.redis_url import connect


def role_at(url: str) -> ServerRole:
    """Asks the server once, with no retry. It uses database 0, because a cluster refuses any other."""
    with connect(url, db=0, retry=Retry(NoBackoff(), 0)) as client:
        return role_of(client)


def is_cluster(url: str) -> bool | None:
    """Returns None if the server cannot be asked."""
    try:
        return role_at(url).mode == "cluster"
    except redis.RedisError:
        return None


class Clusters:
    """What one worker has found out about its connections."""

    def __init__(self, connections: Mapping[str, str]) -> None:
        self._connections = connections
        self.known: dict[str, bool] = {}

    def probe(self) -> bool:
        """Asks the servers that have not answered yet. Returns whether all of them have answered now."""
        urls = {name: url for name, url in self._connections.items() if name not in self.known}
        with ThreadPoolExecutor(len(urls) or 1) as threads:
            answers = dict(zip(urls, threads.map(is_cluster, urls.values()), strict=True))
        self.known = self.known | {name: answer for name, answer in answers.items() if answer is not None}
        return None not in answers.values()
