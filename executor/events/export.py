"""Exports a plan's history as a graph, in the JSON Lines that Neo4j's `apoc.import.json` reads."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import chain, pairwise
from typing import Any

from executor.domain.events import EventType
from executor.domain.request import POLICY
from executor.domain.values import json_text
from executor.domain.view import fine_clock, moment
from executor.events.views import EventView

Row = dict[str, Any]
# A node's label and id.
Node = tuple[str, str]

_STARTS = (EventType.STAGE_STARTED, EventType.PREFLIGHT_STARTED, EventType.UNDO_STARTED)
_RETRIES = {
    EventType.STEP_RETRY_SCHEDULED: "step",
    EventType.TASK_RETRY_STARTED: "task",
    EventType.TASK_WORKER_LOST: "worker_lost",
}


def graph_chunks(
    events: Iterable[EventView], queue_for: Callable[[str, bool], str], size: int
) -> Iterator[list[Row]]:
    """Yields the rows for `size` events at a time. A chunk never refers to a node of a later chunk."""
    graph = _Graph(queue_for)
    for number, (event, following) in enumerate(pairwise(chain(events, [None])), 1):
        if event:
            graph.add(event, following)
        if number % size == 0 or following is None:
            yield graph.take()


@dataclass
class _Graph:
    queue_for: Callable[[str, bool], str]
    # The rows are grouped by their labels, because APOC batches only adjacent rows with the same labels.
    nodes: dict[str, list[Row]] = field(default_factory=dict)
    relationships: dict[tuple[str, str, str], list[Row]] = field(default_factory=dict)
    queue_names: dict[str, str] = field(default_factory=dict)
    # The id of the event with which a stage last started, by Task and stage.
    starts: dict[tuple[str, str], str] = field(default_factory=dict)

    def take(self) -> list[Row]:
        """Returns the rows that were added since the last call."""
        rows = [row for batch in (*self.nodes.values(), *self.relationships.values()) for row in batch]
        self.nodes, self.relationships = {}, {}
        return rows

    def add(self, event: EventView, following: EventView | None) -> None:
        data, plan = event.data, ("Plan", str(event.plan_id))
        owner = ("Task", event.task_id) if event.task_id else plan
        if event.type == EventType.PLAN_CREATED:
            self._node(plan, event, name=data["spec"]["name"], version=data["spec"]["version"])
        elif event.type == EventType.TASK_CREATED:
            self._relate(self._node(owner, event), "APPLIES_TO", plan, event)
            self.queue_names[owner[1]] = data.get("queue", "")
        own = {"type": event.type, "sequence": event.sequence, "trace_id": event.trace_id}
        node = self._node(("Event", event.id), event, **own, data=json_text(data))
        self._relate(owner, "EMITS", node, event)
        if event.caused_by:
            self._relate(("Event", event.caused_by), "CAUSAL", node, event)

        if event.type in _STARTS:
            self._add_message(event, node, owner)
        elif event.type in _RETRIES:
            kind, code = _RETRIES[EventType(event.type)], data.get("failure", {}).get("code")
            retry = self._derived("RetryAttempt", event, node, kind=kind, stage=data.get("stage"), code=code)
            self._relate(retry, "RETRIES", owner, event)
        elif _is_dead_letter(event, following):
            failure = {name: data["failure"][name] for name in ("code", "message", "stage")}
            self._relate(owner, "DEAD_LETTERED", self._derived("DeadLetter", event, node, **failure), event)
        elif event.type in (EventType.UNDO_COMPLETED, EventType.TASK_ROLLED_BACK):
            undone = self.starts.get((owner[1], data.get("stage", "").removeprefix("undo ")))
            undo = self._derived("Compensation", event, node, part=data.get("stage"))
            self._relate(undo, "COMPENSATES", ("Event", undone) if undone else owner, event)
        for number, refusal in enumerate(data.get("refusals", ()), 1):
            about = {name: refusal[name] for name in ("code", "reason", "retry_after")}
            refused = ("BackpressureEvent", f"{plan[1]}:refusal-{number}")
            at = moment(refusal["at"])
            self._relate(self._node(refused, event, at, **about), "APPLIES_TO", plan, event, at)

    def _add_message(self, event: EventView, node: Node, task: Node) -> None:
        """Adds the nodes for the Celery message that led to a start: its enqueue and its dequeue."""
        data, undo = event.data, event.type == EventType.UNDO_STARTED
        about = {"queue": self.queue_for(self.queue_names[task[1]], undo), "stage": data.get("stage")}
        sent_at = event.occurred_at - timedelta(milliseconds=data["waited"])
        sent = self._node(("QueueEnqueue", f"{event.id}:QueueEnqueue"), event, sent_at, **about)
        taken = self._node(
            ("QueueDequeue", f"{event.id}:QueueDequeue"), event, **about, waited_ms=data["waited"]
        )
        self._relate(sent, "APPLIES_TO", task, event, sent_at)
        self._relate(taken, "APPLIES_TO", task, event)
        self._relate(sent, "CAUSAL", taken, event)
        self._relate(taken, "CAUSAL", node, event)
        if event.type == EventType.STAGE_STARTED:
            self.starts[task[1], data["stage"]] = event.id

    def _derived(self, label: str, event: EventView, cause: Node, **properties: object) -> Node:
        """Adds a node that the event implies, such as a retry, with its relationship to the event."""
        node = self._node((label, f"{event.id}:{label}"), event, None, **properties)
        self._relate(cause, "CAUSAL", node, event)
        return node

    def _node(self, node: Node, event: EventView, at: datetime | None = None, /, **own: object) -> Node:
        label, _ = node
        given = {"plan_id": event.plan_id, "task_id": event.task_id, "tenant": event.tenant, **own}
        properties = {name: value for name, value in given.items() if value is not None} | _times(event, at)
        self.nodes.setdefault(label, []).append(
            {"type": "node", **_reference(node), "properties": properties}
        )
        return node

    def _relate(
        self, start: Node, label: str, end: Node, event: EventView, at: datetime | None = None
    ) -> None:
        self.relationships.setdefault((start[0], label, end[0]), []).append(
            {
                "type": "relationship",
                "id": f"{start[1]}>{label}>{end[1]}",
                "label": label,
                "start": _reference(start),
                "end": _reference(end),
                "properties": _times(event, at),
            }
        )


def _is_dead_letter(event: EventView, following: EventView | None) -> bool:
    """A failed Task is no dead letter if it undoes itself. The event that says so follows immediately."""
    if event.type != EventType.TASK_FAILED:
        return event.type == EventType.TASK_ROLLBACK_FAILED
    undoes_itself = (
        following is not None
        and (following.type, following.task_id) == (EventType.TASK_ROLLBACK_STARTED, event.task_id)
        and (following.data["by"], following.data["reason"]) == (POLICY, "on_failure")
    )
    return not undoes_itself


def _reference(node: Node) -> Row:
    return {"id": node[1], "labels": [node[0]]}


def _times(event: EventView, at: datetime | None) -> dict[str, str]:
    times = {"valid_time": at or event.occurred_at, "record_time": event.recorded_at}
    return {name: fine_clock(time) for name, time in times.items()}
