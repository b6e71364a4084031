"""Works out what the ledger should store for a plan or a Task, and how the stored values differ from that."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import fields
from typing import NamedTuple, TypeVar

from pydantic_core import to_jsonable_python

from executor.domain.errors import NewerFormat
from executor.domain.plan import Plan, count_ended
from executor.domain.task import Task
from executor.ledger.codec import PLAN, TASK, Codec
from executor.ledger.fields import cause_of, concurrency_key_of, plan_fields, task_fields
from executor.ledger.queue_state import QueueState
from executor.replay.projection import Projection
from executor.replay.snapshot import DERIVED_FIELDS, StoredPlan, StoredTask
from executor.replay.views import DifferenceView

_State = TypeVar("_State", Plan, Task)

SLOTS = [queue_state for queue_state in QueueState if queue_state.has_slot]
_MISSING, _UNREADABLE = "(missing)", "(unreadable)"


class Mismatch(NamedTuple):
    field: str
    live: object
    replayed: object


def fields_of(task: Task, projection: Projection) -> dict[str, str]:
    """Returns the fields that the Task's hash should have. An empty value means that the field is absent."""
    derived = task_fields(task)
    return {
        **{name: str(derived.get(name, "")) for name in ("state", *DERIVED_FIELDS)},
        "tenant": task.lock_name,
        "hook": task.hook or "",
        "queue": task.queue,
        "window": str(task.window or ""),
        "class": concurrency_key_of(task, projection.plan),
        "entries": " ".join(projection.entries[task.id]),
    }


def queue_states_of(task: Task) -> list[QueueState]:
    """Returns the queue states that fit the Task, the likeliest first. Events do not tell which it is in."""
    if task.status.ended:
        return [QueueState.ENDED]
    if task.held:
        return [QueueState.HELD, QueueState.LEASED]
    likeliest = QueueState.RUNNABLE if task.progress or task.hook else QueueState.READY
    unfit = {QueueState.ENDED, QueueState.HELD}
    if task.begun or task.undo or task.hook:
        unfit.add(QueueState.ASLEEP)
    return [likeliest, *(state for state in QueueState if state not in unfit)]


def causes_of(projection: Projection) -> Counter[str]:
    return Counter(filter(None, (cause_of(task).get("cause") for task in projection.tasks.values())))


def task_differences(task: Task, projection: Projection, stored: StoredTask) -> list[DifferenceView]:
    found = list(state_mismatches(TASK, stored.fields.get("state"), task))
    if stored.fields:
        for name, value in fields_of(task, projection).items():
            if name != "state" and (stored.fields.get(name) or "0") != (value or "0"):
                found.append(Mismatch(f"stored {name}", stored.fields.get(name), value or None))
        if stored.fields.get("place") not in (queue_states := queue_states_of(task)):
            found.append(Mismatch("place", stored.fields.get("place"), queue_states[0]))
        listed = {"dead": task.dead, **dict.fromkeys(("tenant", "changes", "examples", "place"), True)}
        if task.status.ended:
            listed["lock"] = False
        found += _index_mismatches(stored.indexes, listed)
    return differences(found, task)


def plan_mismatches(projection: Projection, stored: StoredPlan) -> Iterator[Mismatch]:
    plan, tally = projection.plan, projection.tally
    yield from state_mismatches(PLAN, stored.fields.get("state"), plan)
    halted = "1" if plan.over_budget(tally) else ""
    own = {"phase": "live", "name": plan.name, "stored": str(plan.total), "halted": halted}
    for name, value in (plan_fields(plan) | own).items():
        if name != "state" and stored.fields.get(name, "") != value:
            yield Mismatch(f"stored {name}", stored.fields.get(name), value or None)
    yield from _number_mismatches("counter", stored.counts, tally.counters)
    yield from _number_mismatches("cause", stored.causes, causes_of(projection))
    listed = {**dict.fromkeys(("plans", "ids", "name", "change"), True), "active": not plan.status.ended}
    yield from _index_mismatches(stored.indexes, listed)
    yield from sum_mismatches(plan, stored, count_ended(tally.counts(plan.all_waves)))


def sum_mismatches(plan: Plan, stored: StoredPlan, ended: int) -> Iterator[Mismatch]:
    """Checks that the counts of the queue states add up, since events do not tell where each Task waits."""
    queue_states: Counter[str] = Counter()
    for field, number in stored.queue_states.items():
        queue_states[field.partition(":")[0]] += _number(number)
    in_flight = sum(queue_states[queue_state] for queue_state in SLOTS)
    unfinished = 0 if plan.status.ended else plan.total - ended
    sums = {
        "Tasks in places": (queue_states.total(), plan.total),
        "place ended": (queue_states[QueueState.ENDED], ended),
        "in_flight": (_number(stored.fields.get("in_flight")), in_flight),
        "unfinished": (_number(stored.fields.get("unfinished")), unfinished),
    }
    for state in (QueueState.READY, QueueState.ASLEEP, QueueState.HELD, QueueState.BLOCKED):
        sums[f"place {state}"] = queue_states[state], stored.sizes[state]
    if "groups" in stored.sizes:
        sums["slots in groups"] = stored.sizes["groups"], in_flight * len(plan.max_concurrency_per)
    return (Mismatch(name, live, right) for name, (live, right) in sums.items() if live != right)


def read_state(codec: Codec[_State], stored: str | None) -> _State | str:
    """Decodes a stored state. If that is missing or damaged, returns a text that says so."""
    try:
        return codec.decode(stored) if stored else _MISSING
    except NewerFormat:
        raise
    except (ValueError, LookupError, TypeError):
        return _UNREADABLE


def state_mismatches(codec: Codec[_State], stored: str | None, replayed: _State) -> Iterator[Mismatch]:
    if isinstance(live := read_state(codec, stored), str):
        yield Mismatch("state", live, replayed.status)
    elif live != replayed:
        for field in fields(replayed):
            pair = Mismatch(field.name, getattr(live, field.name), getattr(replayed, field.name))
            if pair.live != pair.replayed:
                yield pair


def differences(found: Iterable[Mismatch], task: Task | None = None) -> list[DifferenceView]:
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
    for name, belongs in expected.items():
        if (name in listed) != belongs:
            yield Mismatch(f"index {name}", not belongs, belongs)


def _number_mismatches(kind: str, live: Mapping[str, str], replayed: Mapping[str, int]) -> Iterator[Mismatch]:
    for name in sorted(live.keys() | replayed.keys()):
        if live.get(name, "0") != str(replayed.get(name, 0)):
            yield Mismatch(f"{kind} {name}", _number(live.get(name)), replayed.get(name, 0))


def numbers(stored: Mapping[str, str]) -> dict[str, int]:
    return {name: _number(value) for name, value in stored.items()}


def _number(stored: str | None) -> int:
    """Returns -1 for a damaged number, which no correct count equals."""
    try:
        return int(stored or 0)
    except ValueError:
        return -1
