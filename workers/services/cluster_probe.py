"""Asks the named connections that were down at start-up whether they lead to a Redis Cluster."""

from executor.engine.upkeep.service import Service
from executor.steps.clusters import Clusters


def cluster_probe(clusters: Clusters) -> Service:
    def probe() -> None:
        clusters.probe()

    # Every worker runs it, because each has its own connections. A server is asked until it answers.
    return Service("cluster-probe", 10, probe, has_own_connections=True, runs_through_shutdown=True)
