"""Reads one gate from Prometheus, for one look.

The clocks of Redis and Prometheus may differ by any amount. So only durations pass between them: the age of a
sample, or how long ago a wave opened.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from pydantic import ValidationError

from executor.domain.events import Millis
from executor.domain.gates.spec import GateSpec, NoData, Worse
from executor.domain.model import explain
from executor.gates.compare import POINTS_AFTER, POINTS_BEFORE, Levels
from executor.gates.evidence import Reading, Times, Unreadable
from executor.gates.prometheus import Answer, BadQuery, Prometheus, Server
from executor.gates.query import AGE_LABEL, LOOKBACK, Age, Query, read_query
from executor.gates.rendering import Rendering
from executor.steps.targets import Targets


@dataclass
class Group:
    """The tenants for which a gate is rendered alike."""

    rendering: Rendering
    changed: dict[str, Millis] = field(default_factory=dict)
    controls: list[str] = field(default_factory=list)
    # The gate reads the tenant's fields, so a series without the label is theirs, and not the fleet's.
    is_own: bool = False
    # The group's only tenant, if it has no other in any state.
    sole: str | None = None


class GateReader:
    def __init__(
        self,
        gate: GateSpec,
        groups: Sequence[Group],
        targets: Targets,
        now: Callable[[], Millis],
        shown: Callable[[str], str],
    ) -> None:
        """`now` is the ledger's clock. `shown` makes a message short, and takes the secrets out of it."""
        self._gate, self._groups, self._targets, self._now, self._shown = gate, groups, targets, now, shown
        self._interval = max(round(gate.interval * 1000), 1)
        # Why each server that has failed in this look did so. It is not asked again, as it may be slow to.
        self._down: dict[str, str] = {}

    def readings(self) -> list[Reading]:
        return [self._read(group) for group in self._groups if group.changed]

    def _read(self, group: Group) -> Reading:
        query, server = read_query(group.rendering.query), repr(group.rendering.server)
        reading = Reading(group.changed, query.reach, is_own=group.is_own)
        try:
            if server in self._down:
                return replace(reading, error=self._down[server])
            return self._with_answers(reading, group, query)
        except Unreadable as error:
            if not isinstance(error, BadQuery):
                self._down[server] = self._shown(str(error))
            return replace(reading, error=self._shown(str(error)))

    def _with_answers(self, reading: Reading, group: Group, query: Query) -> Reading:
        prometheus = self._prometheus(group)
        # The ages are read first, so that the values rest on those samples or on newer ones.
        try:
            reading = self._with_ages(reading, prometheus, query)
        except BadQuery as error:
            # If the gate's own query is bad too, that is the error to show.
            prometheus.query(query.text)
            raise BadQuery(f"the ages of its samples cannot be read. {error}") from None
        answer = prometheus.query(query.text)
        values = {key: [one[0] for one in series] for key, series in self._by_tenant(answer).items()}
        warning = answer.warning or reading.warning
        missing = None if group.sole else self._missing_label(prometheus, query, answer)
        return replace(
            reading, values=values, warning=warning and self._shown(warning), missing_label=missing
        )

    def _missing_label(self, prometheus: Prometheus, query: Query, answer: Answer) -> str | None:
        """Prometheus groups by a label that does not exist without a word, and gives one series for all."""
        own = self._gate.label
        for label in [own] if own in query.grouped_by else sorted(query.grouped_by):
            if not _lacks(answer, label):
                continue
            # The value of `or vector(0)` has no labels either, so the selectors' own series decide.
            ages_query = query.has_fallback and query.ages_query(label, newest=True)
            if not ages_query or _lacks(prometheus.query(ages_query), label):
                return label
        return None

    def _with_ages(self, reading: Reading, prometheus: Prometheus, query: Query) -> Reading:
        # Prometheus cannot tell the age of a sample that is older than its lookback.
        newest = self._gate.stale_after * 1000 < LOOKBACK
        if not (ages_query := query.ages_query(self._gate.label, newest=newest)):
            return reading
        asked_at, ages = self._now(), prometheus.query(ages_query)
        sampled_at, seen_at = self._sample_times(ages, asked_at)
        return replace(
            reading,
            sampled_at=sampled_at if query.reads_instants else None,
            seen_at=seen_at if seen_at or (newest and not query.has_fallback) else None,
            warning=ages.warning,
        )

    def _sample_times(self, ages: Answer, asked_at: Millis) -> tuple[Times, Times]:
        """Returns the `sampled_at` and the `seen_at` of a Reading. Both err early."""
        sampled, current, newest = (dict[str | None, float]() for _ in range(3))
        for series in ages.series:
            key, time = series.label(self._gate.label), asked_at - series.values[0] * 1000
            kind = (series.label(AGE_LABEL) or "").partition(" ")[0]
            if kind in (Age.CURRENT, Age.PAST):
                sampled[key] = min(time, sampled.get(key, time))
            if kind == Age.CURRENT:
                current[key] = min(time, current.get(key, time))
            elif kind != Age.PAST:
                newest[key] = max(time, newest.get(key, time))
        return sampled, {**newest, **{key: min(time, newest.get(key, time)) for key, time in current.items()}}

    def levels(self, changed: Sequence[str], opened_at: Millis) -> Levels:
        """Reads each tenant's mean before the wave opened, and since the last of `changed` has had data.

        Raises Unreadable.
        """
        wanted, groups = set(changed), []
        since = 0
        for group in self._groups:
            times = [time for tenant, time in group.changed.items() if tenant in wanted]
            if times or group.controls:
                groups.append(group)
            if times:
                query = read_query(group.rendering.query)
                first_scrape = self._interval if query.reads_instants else 0
                since = max(since, max(times) + query.reach + round(self._gate.lag * 1000) + first_scrape)
        span = max(self._now() - since, 0)
        try:
            return {
                key: pair for group in groups for key, pair in self._levels(group, span, opened_at).items()
            }
        except Unreadable as error:
            raise Unreadable(self._shown(str(error))) from None

    def _levels(self, group: Group, span: Millis, opened_at: Millis) -> Levels:
        prometheus, text = self._prometheus(group), group.rendering.query
        if (present := prometheus.query("time()").time) is None:
            raise Unreadable("Prometheus does not tell its time")
        opened = present - (self._now() - opened_at)
        step = max(span // (POINTS_AFTER - 1), self._interval)
        before = self._means(prometheus.query_range(text, opened, self._interval, POINTS_BEFORE), group)
        after = self._means(prometheus.query_range(text, present, step, span // step + 1), group)
        own = (*group.changed, *group.controls)
        return {
            tenant: (before[tenant], after[tenant]) for tenant in own if tenant in before and tenant in after
        }

    def _means(self, answer: Answer, group: Group) -> dict[str | None, float]:
        """A tenant with several series has the mean of the worst."""
        if answer.warning and self._gate.no_data is not NoData.PASS:
            raise Unreadable(f"Prometheus warns: {answer.warning}")
        worst = min if self._gate.compare and self._gate.compare.worse is Worse.LOWER else max
        means = {}
        for key, series in self._by_tenant(answer, group.sole).items():
            numbers = [[value for value in values if not math.isnan(value)] for values in series]
            if any(numbers):
                means[key] = worst(sum(values) / len(values) for values in numbers if values)
        return means

    def _by_tenant(
        self, answer: Answer, unlabelled: str | None = None
    ) -> dict[str | None, list[Sequence[float]]]:
        found = defaultdict[str | None, list[Sequence[float]]](list)
        for series in answer.series:
            found[series.label(self._gate.label) or unlabelled].append(series.values)
        return found

    def _prometheus(self, group: Group) -> Prometheus:
        try:
            server = Server.model_validate(dict(group.rendering.server), context=self._targets)
        except ValidationError as invalid:
            path, message = explain(invalid)[0]
            raise Unreadable(f"{'.'.join(map(str, path))}: {message}".removeprefix(": ")) from None
        return Prometheus(server, self._targets, self._gate.timeout)


def _lacks(answer: Answer, label: str) -> bool:
    return bool(answer.series) and not any(series.label(label) for series in answer.series)
