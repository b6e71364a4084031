"""Takes back the stages whose lease has expired or whose message is lost. Admission sends them again."""

from functools import partial

from executor.engine.engine import Engine
from executor.engine.upkeep.faults import for_each
from executor.engine.upkeep.service import Service
from executor.ledger.admission import StageMessage


def lease_recovery(engine: Engine) -> Service:
    # Every worker runs it, because a leader could be the very worker whose stages need recovering.
    return Service("lease-recovery", 0.5, partial(recover, engine))


def recover(engine: Engine) -> None:
    def mark_failed(stage_message: StageMessage) -> None:
        engine.broker.mark_failed(
            stage_message, "WORKER_LOST: its lease passed; the stage is sent again under a new id"
        )

    for_each(engine.backlog.recover(), mark_failed)
