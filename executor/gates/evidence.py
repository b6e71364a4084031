"""Decides what Prometheus's answers show of each changed tenant, and of which they show nothing."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from executor.domain.events import Millis
from executor.domain.gates.spec import GateSpec

# Values by tenant. Those of the series without the gate's label are under None.
Values = Mapping[str | None, Sequence[float]]
# Times on the ledger's clock, with the same keys.
Times = Mapping[str | None, float]


class Unreadable(Exception):
    """A gate could not be read. This holds its wave, whatever `no_data` says."""


@dataclass(frozen=True)
class Moment:
    """Where the watch of a wave stands."""

    now: Millis
    # The end of the bake. It is None while some of the wave's Tasks are unfinished.
    end: Millis | None
    # A person has accepted missing and inconclusive data.
    overridden: bool = False

    @property
    def has_baked(self) -> bool:
        return self.end is not None and self.now >= self.end


@dataclass(frozen=True)
class Reading:
    """The answer to one rendering of a gate's query."""

    # The changed tenants that the query is for, each with the time at which its Task completed.
    changed: Mapping[str, Millis]
    reach: Millis = 0
    # The query is for these tenants alone, so its series without the label are theirs.
    is_own: bool = False
    values: Values = field(default_factory=dict)
    # When the oldest sample that an instant selector reads was taken. None if there is no such selector.
    sampled_at: Times | None = None
    # When each tenant last showed a sign of life. None if that cannot be told.
    seen_at: Times | None = None
    warning: str | None = None
    # A label that the query groups by and that no series has. The answer then lumps the tenants together.
    missing_label: str | None = None
    # Why there is no answer.
    error: str | None = None


class Gap(StrEnum):
    """Why a tenant's data cannot pass. Each value completes a sentence that names the tenants."""

    NO_SERIES = "no series for"
    NAN = "NaN for"
    STALE = "no recent sample of"


@dataclass
class Evidence:
    # The values from after the change, and the tenants that they speak for.
    values: dict[str | None, Sequence[float]] = field(default_factory=dict)
    judged: list[str] = field(default_factory=list)
    gaps: dict[str, Gap] = field(default_factory=dict)
    # The tenants whose data is still to come, each with the time from which it can be expected.
    awaited: dict[str, Millis] = field(default_factory=dict)
    by_tenant: bool = False
    # How far back the furthest of the queries reads.
    reach: Millis = 0
    warning: str | None = None
    error: str | None = None


def weigh(gate: GateSpec, moment: Moment, readings: Iterable[Reading], *, by_tenant: bool) -> Evidence:
    """`by_tenant` says that an earlier answer had the gate's label."""
    evidence = Evidence(by_tenant=by_tenant)
    for reading in readings:
        evidence.error = evidence.error or reading.error
        evidence.reach = max(evidence.reach, reading.reach)
        evidence.by_tenant |= any(tenant is not None for tenant in reading.values)
        _Sorter(gate, moment, reading, evidence).sort()
    return evidence


class _Sorter:
    """Adds each tenant of one reading to the evidence."""

    def __init__(self, gate: GateSpec, moment: Moment, reading: Reading, evidence: Evidence) -> None:
        self._reading, self._evidence, self._now = reading, evidence, moment.now
        self._lag, self._interval = round(gate.lag * 1000), round(gate.interval * 1000)
        self._stale_at = moment.now - gate.stale_after * 1000
        # A tenant that died late in the bake is not stale yet, so the last look needs a recent sign of life.
        self._alive_at = (moment.end or 0) - self._interval if moment.has_baked else 0
        # A fleet-wide value may rest on series of other tenants only. Then the newest of those tell its age.
        self._any_sampled_at = max((reading.sampled_at or {}).values(), default=math.inf)
        self._any_seen_at = max((reading.seen_at or {}).values(), default=-math.inf)
        self._shared_nan = any(map(math.isnan, reading.values.get(None, ())))

    def sort(self) -> None:
        reading, evidence = self._reading, self._evidence
        for tenant, changed_at in reading.changed.items():
            if self._now < (ripe_at := changed_at + self._lag + reading.reach):
                evidence.awaited[tenant] = ripe_at
            elif not reading.error:
                evidence.warning = evidence.warning or reading.warning
                self._sort_ripe(tenant, changed_at + self._lag)

    def _sort_ripe(self, tenant: str, changed_at: Millis) -> None:
        reading, evidence = self._reading, self._evidence
        own, shared = reading.values.get(tenant, ()), reading.values.get(None, ())
        sampled_at = _time_of(tenant, reading.sampled_at, math.inf if own else self._any_sampled_at)
        seen_at = _time_of(tenant, reading.seen_at, -math.inf if own else self._any_seen_at)
        is_after_change = sampled_at >= changed_at
        if is_after_change and reading.is_own:
            evidence.values[tenant] = [*own, *shared]
        elif is_after_change:
            evidence.values[tenant], evidence.values[None] = own, shared

        if reading.missing_label and not evidence.by_tenant:
            evidence.error = evidence.error or (
                f"the query groups by `{reading.missing_label}`, but no series has that label"
            )
        if not own and (evidence.by_tenant or not shared):
            # The change itself may create the series, and then it takes a scrape to appear.
            if reading.sampled_at is not None and self._now < changed_at + self._interval:
                evidence.awaited[tenant] = changed_at + self._interval
            else:
                evidence.gaps[tenant] = Gap.NO_SERIES
        elif seen_at < self._stale_at:
            evidence.gaps[tenant] = Gap.STALE
        elif is_after_change and (self._shared_nan or any(map(math.isnan, own))):
            evidence.gaps[tenant] = Gap.NAN
        elif is_after_change and seen_at >= self._alive_at:
            evidence.judged.append(tenant)
        else:
            evidence.awaited[tenant] = self._now + self._interval


def _time_of(tenant: str, times: Times | None, default: float) -> float:
    """Returns the earlier of the tenant's own time and that of the series without the label."""
    if times is None:
        return math.inf
    return min((times[key] for key in (tenant, None) if key in times), default=default)
