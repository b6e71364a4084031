"""Asks whether the ledger has an older release's data. `engine/upgrade.py` upgrades it."""

from enum import StrEnum

from executor.ledger.codec import FORMAT
from executor.ledger.connection import Connection


class UpgradeNeed(StrEnum):
    NONE = "current"
    PLANS = "plans"
    # Workers or a beat of the earlier release are still running.
    BLOCKED = "workers"


def upgrade_need(connection: Connection) -> UpgradeNeed:
    return UpgradeNeed(connection.run("ledger/upkeep/upgrade_needed", format=FORMAT))
