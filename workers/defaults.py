"""Gives a worker Executor's pool, unless its command line asks for one of Celery's.

The setting `worker_pool` cannot do this, because Celery would let it override `--pool=prefork`.
"""

from typing import Any

import click
from celery import signals
from celery.utils.sysinfo import is_auto_concurrency
from click.core import ParameterSource

from workers.pool import Pool

# How many stages a worker runs at once.
CONCURRENCY = 256
# Only the prefork pool honours these options, so they ask for it.
_PREFORK_OPTIONS = (
    "autoscale",
    "max_tasks_per_child",
    "max_memory_per_child",
    "time_limit",
    "soft_time_limit",
)


def _choose_pool(sender: Any, **_: Any) -> None:
    if (command := click.get_current_context(silent=True)) is None:
        return
    given = {
        name for name in command.params if command.get_parameter_source(name) is not ParameterSource.DEFAULT
    }
    if given.isdisjoint(("pool", *_PREFORK_OPTIONS)):
        sender.pool_cls = Pool
        if "concurrency" not in given or is_auto_concurrency(sender.concurrency):
            sender.concurrency = CONCURRENCY


signals.worker_init.connect(_choose_pool)
