"""One tick of a beat or a worker: it follows executions, and fires the schedules that are due.

Any number of processes may tick at once, because each save is guarded by the schedule's version.
"""

import logging
import time
from dataclasses import replace

from executor.domain.errors import ExecutorError, Rejected, Unreachable
from executor.domain.events import Millis
from executor.domain.schedule.attempts import settle
from executor.domain.schedule.firing import fire
from executor.domain.schedule.state import Schedule
from executor.schedules.engine import ScheduleEngine
from executor.schedules.follow import follow
from executor.schedules.saving import Saving, saving

log = logging.getLogger(__name__)
# How soon to check again whether the next of several missed firings may run.
_CATCH_UP_MILLIS = 100
# A longer tick might count as downtime of the beat. What a tick leaves undone is still due at the next.
_LONGEST_SECONDS = 0.5


def tick(engine: ScheduleEngine, *, firing: bool) -> float | None:
    """Follows the executions that are due for a poll. With `firing`, also fires the schedules that are due.

    Returns the seconds until there is more to do, or None if no firing is planned.
    """
    found = engine.schedules.take(firing=firing)
    savings, broken = [], dict(found.unreadable)
    deadline = time.monotonic() + _LONGEST_SECONDS
    for schedule in found.schedules:
        if time.monotonic() > deadline:
            break
        try:
            savings.append(_advance(engine, schedule, found.now, found.watched_since if firing else None))
        except Rejected as error:
            broken[schedule.id] = error
        except Unreachable:
            raise
        except Exception as error:
            broken[schedule.id] = error
    engine.schedules.save(savings, once=False)
    for schedule_id, fault in broken.items():
        trace = None if isinstance(fault, ExecutorError) else fault
        log.error("Schedule %s is passed over: %s", schedule_id, fault, exc_info=trace)
        engine.schedules.postpone(schedule_id, firing=firing)
    if savings or broken:
        return 0
    return None if found.next_in is None else found.next_in / 1000


def _advance(engine: ScheduleEngine, schedule: Schedule, now: Millis, watched_since: Millis | None) -> Saving:
    # This comes first, so that an execution which has just ended does not count as an overlap.
    follow(engine, schedule, now)
    if watched_since is not None:
        if fire(schedule, now, watched_since):
            return replace(saving(schedule, now), fire_at=now + _CATCH_UP_MILLIS)
        settle(schedule, now)
    return saving(schedule, now)
