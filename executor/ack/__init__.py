"""Writes a value to Redis, announces it, and verifies that its clients have adopted it.

Open `rounds.py` first, which has `acknowledge`. See docs/reference/python.md#the-ack-library.
"""

from executor.ack.endpoints import Endpoint
from executor.ack.result import AckResult, AckStatus, Report
from executor.ack.retries import exponential, fixed
from executor.ack.rounds import acknowledge
from executor.ack.writes import HSet, LPush, SAdd, Set, ZAdd

__all__ = [
    "AckResult",
    "AckStatus",
    "Endpoint",
    "HSet",
    "LPush",
    "Report",
    "SAdd",
    "Set",
    "ZAdd",
    "acknowledge",
    "exponential",
    "fixed",
]
