"""Sends to the workers whatever may run now."""

from functools import partial

from executor.engine.admit import admit
from executor.engine.engine import Engine
from executor.engine.upkeep.service import Service


def admission(engine: Engine) -> Service:
    # Every worker runs it, because no wait would end while a dead leader is being replaced.
    return Service("admission", 0.05, partial(admit, engine, as_worker=True))
