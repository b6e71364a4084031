"""The order in which a plan's cancel or rollback is passed on to its Tasks, a chunk at a time.

First come the Tasks that hold their tenants, then the others that may have had them, last wave first.
Untouched Tasks come last, or while an earlier wave waits for a later one to be undone, because there may be
100,000 of them. A rollback reaches none of them until the plan's `after` is undone.
"""

from dataclasses import replace

from executor.domain.plan.hooks import delays_rollback
from executor.domain.states import UNDER_WAY
from executor.domain.task import position_of, task_id
from executor.ledger.ledger import Ledger
from executor.ledger.plan_record import PlanRecord, Scan

# Few enough that Redis writes them in some milliseconds.
CHUNK = 50


def unfinished_scan(record: PlanRecord) -> Scan | None:
    plan, scan = record.plan, record.scan
    if not plan.directive or plan.status.ended:
        return None
    if not plan.rolled_back and not record.tally.unended(plan.all_waves):
        return None
    if scan is None or scan.directive != plan.directive:
        return Scan(plan.directive, record.reach, record.reach, record.reach, plan.total)
    return scan if scan.holders or scan.touched or scan.untouched > scan.reach else None


def next_chunk(ledger: Ledger, record: PlanRecord) -> tuple[list[str], Scan] | None:
    """Returns the ids of the next Tasks to be reached, and the scan as it will be after them."""
    plan, scan = record.plan, unfinished_scan(record)
    if scan is None or delays_rollback(plan, record.tally):
        return None
    if scan.holders:
        ids = ledger.tasks.holding(plan.id, scan.holders, CHUNK)
        return ids, replace(scan, holders=position_of(ids[-1]) if len(ids) == CHUNK else 0)

    wave = next((index for index, wave in enumerate(plan.waves) if wave.start < scan.touched <= wave.stop), 0)
    if plan.rolled_back:
        touched_first = not record.tally.counts(plan.all_waves[wave + 1 :]).keys() & UNDER_WAY
    else:
        touched_first = scan.untouched <= scan.reach
    if scan.touched and touched_first:
        stop, start = scan.touched, max(scan.touched - CHUNK, plan.waves[wave].start)
        scan = replace(scan, touched=start)
    elif scan.untouched > scan.reach:
        stop, start = scan.untouched, max(scan.untouched - CHUNK, scan.reach)
        scan = replace(scan, untouched=start)
    else:
        return None
    return [task_id(plan.id, position) for position in range(start, stop)], scan
