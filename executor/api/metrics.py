"""Collects the fleet's metrics. Each scrape reads them from Redis, so every server reports the same."""

from collections.abc import Iterator, Mapping
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from executor.client.system import System
from executor.domain.states import PlanStatus, ScheduleStatus, TaskStatus
from executor.status.fleet import Standing, survey
from executor.telemetry.metrics import BOUNDS, Counted, Measures, Timed

# Each entry is a metric's help, its label and that label's values. Every value is reported even while it is
# 0, so that Prometheus's `rate` sees its first increase.
_COUNTERS = {
    Counted.TASKS_ENDED: (
        "Runs of Tasks that ended, not counting rollbacks.",
        "outcome",
        "completed failed cancelled",
    ),
    Counted.RETRIES: ("Automatic retries of steps, and requested retries of Tasks.", "kind", "step task"),
    Counted.ROLLBACKS: ("Tasks whose rollback ended.", "outcome", "rolled_back failed"),
    Counted.REFUSALS: ("Plans that back-pressure refused.", "code", "quota submitter_quota memory"),
    Counted.ACKS: ("Outcomes of `ack` steps.", "outcome", "success timeout mismatch error"),
    Counted.RENEWALS: ("Renewals by `renew` steps, after the first.", "outcome", "renewed missing failed"),
    Counted.DELIVERIES: ("Events handed to subscribers and webhooks.", "outcome", "delivered retried dead"),
    Counted.DUPLICATES: ("Duplicate or outdated messages that were dropped.", "", ""),
    Counted.LEASE_EXPIRIES: ("Stages whose lease expired.", "", ""),
    Counted.LOST_MESSAGES: ("Messages that were lost, and sent again.", "", ""),
    Counted.DEAD_LETTERS: ("Tasks that became dead letters.", "", ""),
}
_HISTOGRAMS = {
    Timed.QUEUE_WAIT: ("Time from sending a stage's message until a worker claims it.", "", ""),
    Timed.STAGE: (
        "Time from a stage's start to its end, waits included.",
        "outcome",
        "completed skipped failed",
    ),
    Timed.COMMIT: ("Time that a worker's commit to the ledger takes.", "", ""),
    Timed.SCHEDULE_LAG: ("Time from when a firing is due until its first attempt.", "", ""),
}


class FleetCollector(Collector):
    def __init__(self, system: System) -> None:
        self._system = system

    def collect(self) -> Iterator[Metric]:
        system = self._system
        fleet, measures = survey(system.engine), system.fleet.measures()
        yield from _plan_metrics(fleet)
        yield from _queue_metrics(fleet)
        yield from (_counter(what, measures) for what in Counted)
        yield from (_histogram(what, measures) for what in Timed)
        yield _gauge(
            "open_dead_letters", "Dead letters that wait for a person.", system.backlog.dead_letters()
        )
        yield _gauge(
            "drifted_plans",
            "Plans whose stored state differs from their events.",
            len(system.stored_plans.drifted()),
        )
        yield from _schedule_metrics(system)
        yield from _subscription_metrics(system)


def _schedule_metrics(system: System) -> Iterator[Metric]:
    schedules = {status.value: system.schedules.count("status", status) for status in ScheduleStatus}
    yield _gauges("schedules", "Schedules, by status.", "status", schedules)
    yield _gauge("schedule_overdue_seconds", "How late the oldest due firing is.", system.schedules.overdue())


def _subscription_metrics(system: System) -> Iterator[Metric]:
    subscriptions = system.delivery.subscriptions()
    behind = {subscription.name: subscription.behind + subscription.waiting for subscription in subscriptions}
    yield _gauges(
        "subscription_backlog",
        "Unread changes on the feed, plus events that are not yet handled.",
        "subscription",
        behind,
    )
    dead = {subscription.name: subscription.dead_letters for subscription in subscriptions}
    yield _gauges("subscription_dead_letters", "Events that ran out of retries.", "subscription", dead)
    disabled = {subscription.name: int(bool(subscription.disabled)) for subscription in subscriptions}
    yield _gauges(
        "subscription_disabled",
        "1 if a webhook is disabled because its receiver answered 410.",
        "subscription",
        disabled,
    )


def _plan_metrics(fleet: Standing) -> Iterator[Metric]:
    yield _gauges(
        "plans",
        "Plans in Redis, by status.",
        "status",
        {status.value: fleet.plans[status] for status in PlanStatus},
    )
    yield _gauges(
        "tasks",
        "Tasks of the plans in Redis, by status.",
        "status",
        {status.value: fleet.tasks[status] for status in TaskStatus},
    )
    yield _gauge(
        "plan_idle_seconds",
        "The longest time without an event, among plans that should be progressing.",
        fleet.idle_seconds,
    )


def _queue_metrics(fleet: Standing) -> Iterator[Metric]:
    queues = fleet.queues
    zero = dict.fromkeys(sorted({*(queue.name for queue in queues), *fleet.backlog}), 0)

    def gauge(name: str, help: str, values: Mapping[str, float]) -> Metric:
        return _gauges(name, help, "queue", {**zero, **values})

    depth = {queue.name: queue.unclaimed for queue in queues}
    yield gauge("queue_depth", "Messages that no worker has claimed.", depth)
    age = {queue.name: queue.oldest / 1000 for queue in queues}
    yield gauge("queue_age_seconds", "Age of the oldest unclaimed message.", age)
    yield gauge(
        "queue_backlog", "Tasks that may start, but have not been sent to the queue yet.", fleet.backlog
    )
    workers = {queue.name: len(queue.workers) for queue in queues}
    yield gauge("workers", "Workers that serve the queue.", workers)
    capacity = {queue.name: sum(queue.workers.values()) for queue in queues}
    yield gauge("worker_capacity", "Stages that the queue's workers can run at once.", capacity)
    running = {queue.name: queue.running for queue in queues}
    yield gauge("slots_busy", "Stages that the queue's workers are running.", running)
    wanted = {name: depth.get(name, 0) + running.get(name, 0) + fleet.wanted[name] for name in zero}
    yield gauge("slots_wanted", "Stages that could be running now, given enough workers.", wanted)


def _gauge(name: str, help: str, value: float) -> Metric:
    return GaugeMetricFamily(f"executor_{name}", help, value)


def _gauges(name: str, help: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"executor_{name}", help, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def _counter(what: Counted, measures: Measures) -> Metric:
    help, label, values = _COUNTERS[what]
    if not label:
        return CounterMetricFamily(f"executor_{what}", help, measures[what])
    family = CounterMetricFamily(f"executor_{what}", help, labels=[label])
    for value in values.split():
        family.add_metric([value], measures[f"{what}:{value}"])
    return family


def _histogram(what: Timed, measures: Measures) -> Metric:
    help, label, values = _HISTOGRAMS[what]
    family = HistogramMetricFamily(f"executor_{what}_seconds", help, labels=label.split())
    for value in values.split() or [""]:
        sums = accumulate(measures[f"{what}:{value}:{bound}"] for bound in (*BOUNDS, "inf"))
        bounds = [*(str(bound / 1000) for bound in BOUNDS), "+Inf"]
        family.add_metric(
            value.split(), list(zip(bounds, sums, strict=True)), measures[f"{what}:{value}:sum"] / 1e6
        )
    return family
