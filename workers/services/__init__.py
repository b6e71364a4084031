"""All the services that a worker runs in the background. Each one's file gives its interval."""

from collections.abc import Callable, Collection

from executor.client.system import System
from executor.engine.upkeep.lease_recovery import lease_recovery
from executor.engine.upkeep.lock_heartbeat import lock_heartbeat
from executor.engine.upkeep.plan_advancer import plan_advancer
from executor.engine.upkeep.service import Service
from executor.engine.upkeep.sweeper import sweeper
from executor.steps.custom.isolation import StepProcesses
from workers.services.admission import admission
from workers.services.cluster_probe import cluster_probe
from workers.services.drift_check import drift_check
from workers.services.execution_follower import execution_follower
from workers.services.registration import Registration
from workers.services.request_watcher import RequestWatcher
from workers.services.stall_watcher import stall_watcher
from workers.services.verifier import verifier
from workers.services.write_confirmer import write_confirmer


def services_of(
    system: System,
    hostname: str,
    queues: Callable[[], Collection[str]],
    capacity: Callable[[], int],
    check_processes: StepProcesses,
) -> list[Service]:
    """Returns a worker's services. `queues` and `capacity` are functions, because both can change."""
    services = [
        Registration(system, hostname, queues, capacity).service(),
        admission(system.engine),
        lease_recovery(system.engine),
        lock_heartbeat(system.engine),
        plan_advancer(system.engine),
        execution_follower(system.engine),
        write_confirmer(system, queues),
        verifier(system, queues, capacity, check_processes),
        system.key_renewer().service(),
        RequestWatcher(system, queues).service(),
        cluster_probe(system.clusters),
        sweeper(system.engine),
    ]
    if system.settings.drift_check_seconds:
        services.append(drift_check(system))
    if system.settings.notifications:
        services.append(stall_watcher(system))
    return services
