"""The writes of a repair: a projection replaces the damaged parts of a stored plan."""

from collections.abc import Iterable, Mapping, Sequence

from executor.domain.errors import Refused
from executor.domain.plan import Plan
from executor.domain.task import Task
from executor.ledger.connection import Connection
from executor.ledger.queue_state import QueueState
from executor.replay.projection import Projection
from executor.replay.writer import ProjectionWriter

# One script goes through all the Tasks in flight, and must not block Redis for long.
_MOST_IN_FLIGHT = 1000


def write_repair(
    connection: Connection, projection: Projection, damaged: Iterable[Task], in_flight: Sequence[str]
) -> None:
    """Raises Outdated if the plan's history has grown since the projection read it."""
    if len(in_flight) > _MOST_IN_FLIGHT:
        raise Refused(f"More than {_MOST_IN_FLIGHT:,} Tasks are in flight. Let their stages end first.")
    plan, writer = projection.plan, ProjectionWriter(connection, projection)
    writer.write_plan()
    writer.write_tasks((task, {}) for task in damaged)
    for queue in plan.queues:
        for undo in (False, True):
            _remove_strays(connection, plan.id, QueueState.READY, queue, undo=undo)
    for queue_state in (QueueState.HELD, QueueState.BLOCKED):
        _remove_strays(connection, plan.id, queue_state)
    with connection.redis() as client:
        closures = client.smembers(connection.key("plan", plan.id, "asleep"))
    for closure in closures:
        _remove_strays(connection, plan.id, QueueState.ASLEEP, closure=closure)
    writer.write_counters(in_flight)


def require_not_ahead(replayed: Plan | Task, live: Plan | Task | str, fields: Mapping[str, str]) -> None:
    """Refuses to repair a state that is newer than its events.

    In that case it is the history that has lost something, and a repair would call finished work undone.
    """
    if isinstance(live, str):  # The state is missing or unreadable.
        return
    if live.version > replayed.version and fields.get("version") == str(live.version):
        raise Refused(
            f"{replayed.id} is at event {live.version}, but its history ends at {replayed.version}. "
            "Events are missing, so nothing was repaired."
        )


def _remove_strays(
    connection: Connection,
    plan_id: str,
    queue_state: QueueState,
    queue: str = "",
    *,
    undo: bool = False,
    closure: str | None = None,
) -> None:
    """Removes from the sorted set of a queue state the Tasks that are not in that state."""
    start = 0
    while start >= 0:
        start = connection.run(
            "replay/remove_strays",
            id=plan_id,
            queue=queue,
            undo=undo,
            closure=closure,
            queue_state=queue_state,
            start=start,
        )
