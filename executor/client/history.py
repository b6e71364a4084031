"""The client's methods for events, replay and archives."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from executor.client.on_demand import workers_on_demand
from executor.client.status import Status
from executor.domain.errors import BadInput
from executor.domain.polling import PolledStream
from executor.domain.request import check_reason
from executor.domain.source import FilePath
from executor.domain.values import check_count, listed, nearest
from executor.events.subscription import Subscription
from executor.events.views import EventView
from executor.ledger.celery_names import queue_for
from executor.ledger.connection import chunks
from executor.replay.views import ArchiveView, ReplayView
from executor.status.views import PlanView


class History(Status):
    def events(self, plan: str | None = None, *, follow: bool = False) -> Iterator[EventView]:
        """Yields a plan's history. Without `plan`, yields the recent events of all plans and schedules.

        With `follow`, it also yields new events: until the plan ends, or without a plan for ever.
        """
        history = self._system.get().history
        if plan is None:
            return self._actor.follow(history.of_all(follow))
        plan_id = self._whole_plan(plan).plan_id
        return self._actor.follow(self._follow(plan_id)) if follow else history.of_plan(plan_id)

    def subscribe(
        self,
        name: str,
        types: str | Iterable[str] | None = None,
        *,
        from_start: bool = False,
        retry: Mapping[str, Any] | None = None,
        timeout: float | None = None,
    ) -> Subscription:
        """Returns a consumer of the durable subscription with this name, and creates that if it is new.

        `types` are event types, or patterns such as `Task*`. A new subscription reads from now on, or with
        `from_start` from the oldest event on the feed. `retry` is the retry policy for events that are not
        handled. Iteration ends after `timeout` seconds without an event.
        """
        wanted = [] if types is None else listed(types)
        if types is not None and not wanted:
            raise BadInput("The list of types is empty. For all of them, give none.")
        delivery = self._system.get().delivery
        # Only a new subscription is audited, and not a consumer that comes back to one.
        is_new = name not in delivery.names()
        with (
            self._actor.audit("subscription.create", name, types=wanted or None) if is_new else nullcontext()
        ):
            return delivery.subscribe(name, wanted, from_start, retry or {}, timeout)

    def replay(
        self, plan: str, *, until: datetime | None = None, repair: bool = False, reason: str | None = None
    ) -> ReplayView:
        """Rebuilds a plan's state from its events, and compares that with the stored state. No step runs.

        `until` shows the plan as it was at that time, which is in UTC unless it has a zone. `repair` replaces
        the stored state with the rebuilt one, and the audit log records its `reason`.
        """
        from executor.replay import replay as replays

        if until and repair:
            raise BadInput(
                "A repair takes all of the events, or it would forget later work. Leave out `until`."
            )
        system = self._system.get()
        # The plan is found by the index alone, because its state may be what is damaged.
        if repair:
            with self._actor.audit("repair", plan, reason=check_reason(reason)) as act:
                act.target = plan_id = system.plans.find(plan)
                return replays.repair(system.engine, system.stored_plans, plan_id, self._actor.by)
        then = until and until.replace(tzinfo=until.tzinfo or UTC).astimezone(UTC)
        return replays.replay(system.engine, system.stored_plans, system.plans.find(plan), then)

    def export(
        self, plan: str, *, format: str = "jsonl", chunk_size: int = 10_000
    ) -> Iterator[list[dict[str, Any]]]:
        """Yields a plan's history in lists of at most `chunk_size` rows.

        In the format `jsonl`, the rows are events. In `neo4j`, they are nodes and relationships.
        """
        from executor.events.export import graph_chunks

        events, size = self.events(plan), check_count("chunk_size", chunk_size)
        if format.lower() == "neo4j":
            namespace = self._settings.namespace
            return graph_chunks(
                events, lambda queue_name, undo: queue_for(namespace, queue_name, undo=undo), size
            )
        if format.lower() != "jsonl":
            raise BadInput(f"{format!r} is not a format; {nearest(format.lower(), ('jsonl', 'neo4j'))}")
        return chunks((event.model_dump(mode="json") for event in events), size)

    def archive(
        self,
        *plans: str,
        older_than: float | None = None,
        to: FilePath | None = None,
        reason: str | None = None,
    ) -> list[ArchiveView]:
        """Moves ended plans from Redis to files in the folder `to`. The files can contain secrets.

        Without `plans`, it takes all that ended at least `older_than` seconds ago. A plan that could not be
        archived has an `error` in the result.
        """
        system = self._system.get()
        archives, folder = system.archives(), Path(to or self._settings.home / "archive")
        with self._actor.audit(
            "archive", folder, plans=plans or None, older_than=older_than, reason=check_reason(reason)
        ) as act:
            if plans:
                named = [archives.check(self._whole_plan(plan).plan_id).plan.id for plan in plans]
                chosen = list(dict.fromkeys(named))
            else:
                chosen = [plan_id for _, plan_id in system.plans.newest()][::-1]
            views = list(archives.archive_all(chosen, older_than or 0, folder, self._actor.by))
            act.details["archived"] = [view.id for view in views if not view.error]
        return views

    def restore(self, file: FilePath, *, reason: str | None = None) -> PlanView:
        """Brings a plan back from its archive. If Redis has the plan already, nothing changes."""
        with self._actor.audit("restore", file=file, reason=check_reason(reason)) as act:
            act.target = plan_id = self._system.get().archives().restore(Path(file), self._actor.by)
        return self.status(plan_id)

    def _follow(self, plan_id: str) -> PolledStream[EventView]:
        system = self._system.get()
        with workers_on_demand(system) as provide:
            yield from system.history.follow_plan(plan_id, provide)
