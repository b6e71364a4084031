"""The fleet's metrics. They are read from Redis at each scrape, so every server reports the same."""

from collections.abc import Iterator, Mapping
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from executor.client.system import System
from executor.domain.states import PlanStatus, ScheduleStatus, TaskStatus
from executor.status.fleet import Standing, survey
from executor.telemetry.metrics import BOUNDS, Counted, Measures, Timed

# Each one's help, label and values. All are reported from 0, so that `rate` sees the first increase.
_COUNTERS = {
    Counted.TASKS_ENDED: ("Tasks whose forward attempt ended.", "outcome", "completed failed cancelled"),
    Counted.RETRIES: ("Retries of a step by its policy, and of a Task on request.", "kind", "step task"),
    Counted.ROLLBACKS: ("Tasks whose undo ended.", "outcome", "rolled_back failed"),
    Counted.REFUSALS: ("Plans that back-pressure refused.", "code", "quota submitter_quota memory"),
    Counted.ACKS: ("Outcomes of `ack` steps.", "outcome", "success timeout mismatch error"),
    Counted.RENEWALS: ("Later turns of `renew` steps.", "outcome", "renewed missing failed"),
    Counted.DELIVERIES: ("Events handed to subscribers and webhooks.", "outcome", "delivered retried dead"),
    Counted.DUPLICATES: ("Duplicate or outdated messages that were dropped.", "", ""),
    Counted.LEASE_EXPIRIES: ("Stages whose lease passed.", "", ""),
    Counted.LOST_MESSAGES: ("Messages that were lost, and sent again.", "", ""),
    Counted.DEAD_LETTERS: ("Tasks that became dead letters.", "", ""),
}
_HISTOGRAMS = {
    Timed.QUEUE_WAIT: ("From a stage's message being sent to its claim.", "", ""),
    Timed.STAGE: ("From a stage's start to its end, waits included.", "outcome", "completed skipped failed"),
    Timed.COMMIT: ("A worker's commit to the ledger.", "", ""),
    Timed.SCHEDULE_LAG: ("From a firing's time to its first attempt.", "", ""),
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
            "drifted_plans", "Plans that differ from their events.", len(system.stored_plans.drifted())
        )
        yield from _schedule_metrics(system)
        yield from _subscription_metrics(system)


def _schedule_metrics(system: System) -> Iterator[Metric]:
    schedules = {status.value: system.schedules.count("status", status) for status in ScheduleStatus}
    yield _gauges("schedules", "Schedules.", "status", schedules)
    yield _gauge("schedule_overdue_seconds", "The oldest firing that is due.", system.schedules.overdue())


def _subscription_metrics(system: System) -> Iterator[Metric]:
    subscriptions = system.delivery.subscriptions()
    behind = {subscription.name: subscription.behind + subscription.waiting for subscription in subscriptions}
    yield _gauges("subscription_backlog", "Changes unread and events unhandled.", "subscription", behind)
    dead = {subscription.name: subscription.dead_letters for subscription in subscriptions}
    yield _gauges("subscription_dead_letters", "Events that were given up on.", "subscription", dead)
    disabled = {subscription.name: int(bool(subscription.disabled)) for subscription in subscriptions}
    yield _gauges("subscription_disabled", "1 if its receiver answered 410.", "subscription", disabled)


def _plan_metrics(fleet: Standing) -> Iterator[Metric]:
    yield _gauges(
        "plans",
        "Plans that are kept.",
        "status",
        {status.value: fleet.plans[status] for status in PlanStatus},
    )
    yield _gauges(
        "tasks", "Their Tasks.", "status", {status.value: fleet.tasks[status] for status in TaskStatus}
    )
    yield _gauge(
        "plan_idle_seconds",
        "The longest that a plan which should move has had no event.",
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
    yield gauge("queue_age_seconds", "The oldest of those.", age)
    yield gauge("queue_backlog", "Tasks that may start, and wait in the ledger.", fleet.backlog)
    workers = {queue.name: len(queue.workers) for queue in queues}
    yield gauge("workers", "Workers.", workers)
    capacity = {queue.name: sum(queue.workers.values()) for queue in queues}
    yield gauge("worker_capacity", "Stages that they can run at once.", capacity)
    running = {queue.name: queue.running for queue in queues}
    yield gauge("slots_busy", "Stages that they run.", running)
    wanted = {name: depth.get(name, 0) + running.get(name, 0) + fleet.wanted[name] for name in zero}
    yield gauge("slots_wanted", "Stages that could run now.", wanted)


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
