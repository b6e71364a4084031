"""Forecasts when a plan ends, by playing its waves through their windows and freezes."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from executor.domain.events import Millis
from executor.domain.plan.waves import Wave
from executor.domain.rate import seconds_between
from executor.domain.view import moment
from executor.domain.window import DAY_SECONDS, Window
from executor.ledger.closures import NEVER
from executor.windows.cohorts import Cohort, last_start
from executor.windows.views import ForecastView, WindowView

_HORIZON = 366 * DAY_SECONDS * 1000


@dataclass(frozen=True)
class Outlook:
    """What a forecast goes by."""

    now: Millis
    waves: Sequence[Wave]
    # How many tenants of each cohort have yet to start.
    pending: Mapping[Cohort, int]
    rate: str | None
    # The Tasks that end in a second, if that has been measured.
    pace: float | None = None
    # How many waves are open, and how many of their Tasks have begun and not ended.
    opened: int = 0
    under_way: int = 0
    # When the bake of the latest open wave ends, if all that wave's Tasks have.
    baked_at: Millis | None = None
    # The plan waits for a person now.
    stands_still: bool = False


def forecast(outlook: Outlook) -> ForecastView:
    pace = outlook.pace or (1 / seconds_between(outlook.rate) if outlook.rate else math.inf)
    time, last_open, openings = outlook.now, outlook.opened - 1, list[Millis]()
    for index in range(max(last_open, 0), len(outlook.waves)):
        if index == last_open and outlook.baked_at is not None:
            time = max(time, outlook.baked_at)
            continue
        # A retry can leave tenants of earlier waves to start with those of the latest open one.
        due = {
            cohort: count for cohort, count in outlook.pending.items() if max(cohort.wave, last_open) == index
        }
        openings += [opens for cohort in due if time < (opens := cohort.opening(time).opens) < NEVER]
        time = last_start(due, time, pace)
        if time > outlook.now + _HORIZON:
            time = NEVER
            break
        running = outlook.under_way / pace if index == last_open else 0
        time += round((running + outlook.waves[index].bake) * 1000)

    needs_person = outlook.stands_still or any(wave.approve for wave in outlook.waves[outlook.opened :])
    return ForecastView(
        next_opening=moment(min(openings)) if openings else None,
        ends_at=None if time == NEVER else moment(time),
        measured=bool(outlook.pace) and not needs_person and time != NEVER,
        basis=_why_no_end(outlook) if time == NEVER else _basis(outlook, needs_person),
    )


def describe_windows(pending: Mapping[Cohort, int], now: Millis) -> list[WindowView]:
    """Lists the windows in the order of their openings."""
    counts = Counter[Window]()
    for cohort, count in pending.items():
        if cohort.window:
            counts[cohort.window] += count
    coming = sorted((next(window.openings(now)), str(window), count) for window, count in counts.items())
    return [
        WindowView(
            text=text, pending=count, open=opens <= now, opens_at=moment(opens), closes_at=moment(closes)
        )
        for (opens, closes), text, count in coming
    ]


def _why_no_end(outlook: Outlook) -> str:
    endless = sorted(
        {freeze.name for cohort in outlook.pending for freeze in cohort.freezes if not freeze.ends}
    )
    return f"freeze {endless[0]} has no end" if endless else "it would take more than a year"


def _basis(outlook: Outlook, needs_person: bool) -> str:
    counted = {
        "windows": any(cohort.window for cohort in outlook.pending),
        "freezes": any(cohort.freezes for cohort in outlook.pending),
        "waves": len(outlook.waves) > 1,
        "bakes": any(wave.bake for wave in outlook.waves),
    }
    if outlook.pace:
        pace = f"at the latest pace of {outlook.pace * 60:,.1f} tenants a minute"
    elif outlook.rate:
        pace = f"at the rate of {outlook.rate}, if the work itself takes no time"
    else:
        pace = "if the work itself takes no time"
    person = ", and if nobody has to wait for a person" * needs_person
    return (
        f"by its {', '.join(name for name, counts in counted.items() if counts) or 'Tasks'}, {pace}{person}"
    )
