"""Restarts a Redis from an older snapshot while a plan is writing to it.

That Redis is the cache. No other plan uses it, because a plan that has ended cannot notice a loss.
"""

import secrets
from typing import Any

from chaos import plans
from chaos.cluster import Cluster
from chaos.evidence import Loss
from chaos.waiting import patiently, within
from executor import PlanView

_WAVE_SECONDS = 60


def lose_writes(cluster: Cluster) -> Loss:
    """Runs three waves: one before the snapshot, one that is lost, and one after the restart."""
    client, name = cluster.client, f"cached-{secrets.token_hex(4)}"
    cache: Any = cluster.cache.client
    plan_id = patiently(lambda: client.submit(plans.cached(name), key=name)).id

    def status() -> PlanView:
        return patiently(lambda: client.status(plan_id))

    def run_up_to(wave: str | None) -> None:
        def has_arrived() -> bool:
            view = status()
            waiting = [gated.name for gated in view.waves if gated.state == "awaits approval"]
            if waiting and wave not in waiting:
                patiently(lambda: client.approve(plan_id, wave=waiting[0]))
            return view.status.ended or wave in waiting

        within(_WAVE_SECONDS, has_arrived, every=0.2)

    def written() -> set[str]:
        return set(cache.hkeys(name))

    run_up_to("second")
    cache.save()
    run_up_to("third")
    before = written()
    cluster.cache.kill()
    cluster.cache.revive()
    lost = before - written()
    run_up_to(None)
    return Loss(plan_id, sorted(lost), sorted(written()))
