"""Keeps sets of Redis keys alive, by extending their TTLs at intervals.

Open `renewer.py` first. One run of a renewal is called a tick, and is in `tick.py`. See
docs/reference/python.md#the-renewal-library.
"""

from executor.renewal.keys import Pattern, Template
from executor.renewal.policies import (
    all_of,
    any_of,
    count,
    deadline,
    exponential,
    fraction,
    jittered,
    no_keys_left,
    signal,
    until,
)
from executor.renewal.renewer import Renewal, Renewer
from executor.renewal.status import Counters, Health, State, Status

__all__ = [
    "Counters",
    "Health",
    "Pattern",
    "Renewal",
    "Renewer",
    "State",
    "Status",
    "Template",
    "all_of",
    "any_of",
    "count",
    "deadline",
    "exponential",
    "fraction",
    "jittered",
    "no_keys_left",
    "signal",
    "until",
]
