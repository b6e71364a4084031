"""What the ledger should hold for a plan or a Task, and how what it does hold differs."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any

from pydantic_core import to_jsonable_python

from executor.domain.errors import NewerFormat
from executor.domain.plan import Plan, count_ended
from executor.domain.task import Task
from executor.ledger.codec import PLAN, TASK, Codec
from executor.ledger.fields import cause_of, concurrency_key_of, plan_fields, task_fields
from executor.ledger.queue_state import QueueState
from executor.replay.projection import Projection
from executor.replay.views import DifferenceView

# A Task that has not begun has none of the last three.
_DERIVED = (
    "version",
    "counters",
    "phase",
    "deadline",
    "stop",
    "force",
    "cause",
    "example",
    "dead",
    "stage",
    "begun",
    "used",
)
TASK_FIELDS = ("state", "place", "tenant", "queue", "class", "entries", *_DERIVED)
SLOTS = [queue_state for queue_state in QueueState if queue_state.has_slot]
_MISSING, _UNREADABLE = "(missing)", "(unreadable)"

# A field, what it is, and what it should be.
Mismatch = tuple[str, object, object]


@dataclass(frozen=True)
class StoredTask:
    fields: Mapping[str, str]
    indexes: Collection[str]


@dataclass(frozen=True)
class StoredPlan:
    fields: Mapping[str, str]
    counts: Mapping[str, str]
    queue_states: Mapping[str, str]
    causes: Mapping[str, str]
    shelves: Mapping[str, int]
    indexes: Collection[str]


def fields_of(task: Task, projection: Projection) -> dict[str, str]:
    """Empty text stands for no field."""
    derived = task_fields(task)
    return {
        **{name: str(derived.get(name, "")) for name in ("state", *_DERIVED)},
        "tenant": task.tenant_id,
        "queue": task.queue,
        "class": concurrency_key_of(task, projection.plan),
        "entries": " ".join(projection.entries[task.id]),
    }


def queue_states_of(task: Task) -> list[QueueState]:
    """Those that fit it, the likeliest first."""
    if task.status.ended:
        return [QueueState.ENDED]
    if task.held:
        return [QueueState.HELD, QueueState.LEASED]
    first = QueueState.RUNNABLE if task.progress else QueueState.READY
    return [
        first,
        *(
            queue_state
            for queue_state in QueueState
            if queue_state not in (QueueState.ENDED, QueueState.HELD)
        ),
    ]


def causes_of(projection: Projection) -> Counter[str]:
    return Counter(filter(None, (cause_of(task).get("cause") for task in projection.tasks.values())))


def task_differences(task: Task, projection: Projection, stored: StoredTask) -> list[DifferenceView]:
    found = list(state_mismatches(TASK, stored.fields.get("state"), task))
    if stored.fields:
        for name, value in fields_of(task, projection).items():
            if name != "state" and (stored.fields.get(name) or "0") != (value or "0"):
                found.append((f"stored {name}", stored.fields.get(name), value or None))
        if stored.fields.get("place") not in (queue_states := queue_states_of(task)):
            found.append(("place", stored.fields.get("place"), queue_states[0]))
        listed = {"dead": task.dead, **dict.fromkeys(("tenant", "changes", "examples", "place"), True)}
        found += _index_mismatches(stored.indexes, listed | ({"lock": False} if task.status.ended else {}))
    return differences(found, task)


def plan_mismatches(projection: Projection, stored: StoredPlan) -> Iterator[Mismatch]:
    plan, tally = projection.plan, projection.tally
    yield from state_mismatches(PLAN, stored.fields.get("state"), plan)
    own = {"phase": "live", "name": plan.name, "stored": str(plan.total)}
    for name, value in {**plan_fields(plan), **own, "halted": "1" if plan.over_budget(tally) else ""}.items():
        if name != "state" and stored.fields.get(name, "") != value:
            yield f"stored {name}", stored.fields.get(name), value or None
    yield from _number_mismatches("counter", stored.counts, tally.counters)
    yield from _number_mismatches("cause", stored.causes, causes_of(projection))
    listed = {**dict.fromkeys(("plans", "ids", "name", "change"), True), "active": not plan.status.ended}
    yield from _index_mismatches(stored.indexes, listed)
    yield from sum_mismatches(plan, stored, count_ended(tally.counts(plan.all_waves)))


def sum_mismatches(plan: Plan, stored: StoredPlan, ended: int) -> Iterator[Mismatch]:
    """Events do not tell where a Task waits, but the counts of the places must add up."""
    queue_states: Counter[str] = Counter()
    for field, number in stored.queue_states.items():
        queue_states[field.partition(":")[0]] += _number(number)
    in_flight = sum(queue_states[queue_state] for queue_state in SLOTS)
    sums = {
        "Tasks in places": (queue_states.total(), plan.total),
        "place ended": (queue_states[QueueState.ENDED], ended),
        "in_flight": (_number(stored.fields.get("in_flight")), in_flight),
        "unfinished": (
            _number(stored.fields.get("unfinished")),
            0 if plan.status.ended else plan.total - ended,
        ),
        **{
            f"place {it}": (queue_states[it], stored.shelves[it])
            for it in (QueueState.READY, QueueState.HELD, QueueState.BLOCKED)
        },
    }
    if "groups" in stored.shelves:
        sums["slots in groups"] = stored.shelves["groups"], in_flight * len(plan.max_concurrency_per)
    return ((name, live, due) for name, (live, due) in sums.items() if live != due)


def read_state(codec: Codec[Any], stored: str | None) -> Any:
    """Text, if it is missing or damaged."""
    try:
        return codec.decode(stored) if stored else _MISSING
    except NewerFormat:
        raise
    except (ValueError, LookupError, TypeError):
        return _UNREADABLE


def state_mismatches(codec: Codec[Any], stored: str | None, copy: Plan | Task) -> Iterator[Mismatch]:
    if isinstance(live := read_state(codec, stored), str):
        yield "state", live, copy.status
    elif live != copy:
        pairs = ((it.name, getattr(live, it.name), getattr(copy, it.name)) for it in fields(copy))
        yield from (pair for pair in pairs if pair[1] != pair[2])


def differences(
    found: Collection[Mismatch] | Iterator[Mismatch], task: Task | None = None
) -> list[DifferenceView]:
    return [
        DifferenceView(
            task_id=task and task.id,
            tenant=task and task.tenant_id,
            field=field,
            live=to_jsonable_python(live),
            replayed=to_jsonable_python(replayed),
        )
        for field, live, replayed in found
    ]


def _index_mismatches(listed: Collection[str], expected: Mapping[str, bool]) -> Iterator[Mismatch]:
    return ((f"index {name}", not due, due) for name, due in expected.items() if (name in listed) != due)


def _number_mismatches(kind: str, live: Mapping[str, str], due: Mapping[str, int]) -> Iterator[Mismatch]:
    for name in sorted(live.keys() | due.keys()):
        if live.get(name, "0") != str(due.get(name, 0)):
            yield f"{kind} {name}", _number(live.get(name)), due.get(name, 0)


def numbers(stored: Mapping[str, str]) -> dict[str, int]:
    return {name: _number(value) for name, value in stored.items()}


def _number(stored: str | None) -> int:
    try:
        return int(stored or 0)
    except ValueError:
        return -1
