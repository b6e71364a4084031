"""The services that workers run in the background, so that plans need no beat and no particular process.

`workers/services/__init__.py` lists them all. The functions below each run one round of a service.
"""

from executor.engine.upkeep.lease_recovery import recover
from executor.engine.upkeep.lock_heartbeat import heartbeat
from executor.engine.upkeep.plan_advancer import advance_plans
from executor.engine.upkeep.sweeper import sweep

__all__ = ["advance_plans", "heartbeat", "recover", "sweep"]
