"""`renew`: keep keys alive until the Task ends."""

from collections.abc import Callable, Mapping
from itertools import takewhile
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, model_validator

from executor.domain import limits
from executor.domain.spec import StepSpec
from executor.domain.values import PositiveDuration, Text, as_list, format_duration
from executor.renewal.keys import BATCH, Pattern, extend, find
from executor.steps.base import Effect, Preview
from executor.steps.context import RunContext
from executor.steps.redis_write.scripts import note_renewal
from executor.steps.sizes import check_size
from executor.steps.targets import ConnectionName, Key, Targets, TargetStep, located
from executor.templates.quoting import Quoting
from executor.templates.secrets import REDACTED

_MOST_KEYS = 10_000
# Keys then survive one missed renewal, such as when a worker dies.
_RENEWALS_PER_TTL = 3

Keys = Annotated[
    list[Key],
    Field(min_length=1, max_length=_MOST_KEYS),
    BeforeValidator(as_list, json_schema_input_type=str | list[str]),
]


class Renew(TargetStep):
    quoting: ClassVar[Mapping[str, Quoting]] = {"pattern": Quoting.GLOB}
    lasts_for_task = True
    name_fields = frozenset({"keys", "connection"})
    public_fields = frozenset({"ttl", "interval", "connection"})

    keys: Keys | None = None
    pattern: Annotated[Text, Field(min_length=1)] | None = None
    ttl: PositiveDuration
    interval: PositiveDuration | None = None
    connection: ConnectionName | None = None

    @model_validator(mode="after")
    def _can_keep_alive(self) -> Self:
        if (self.keys is None) == (self.pattern is None):
            raise ValueError("give either `keys` or `pattern`")
        if isinstance(self.interval, float) and isinstance(self.ttl, float) and self.interval >= self.ttl:
            raise ValueError("`interval` must be shorter than `ttl`, or the keys would expire in between")
        check_size("`keys`", limits.RENEWED_KEYS_BYTES, self.keys)
        check_size("`pattern`", limits.KEY_BYTES, self.pattern)
        return self

    @classmethod
    def effect(cls, spec: StepSpec) -> Effect:
        return Effect.TEMPORARY

    def preview(self) -> list[Preview]:
        named = REDACTED if self.sensitive else self.pattern or ", ".join(self.keys or ())
        keys = located(named, self.connection)
        return [Preview(f"{keys} (ttl {format_duration(self.ttl)})", None)]

    def run(self, context: RunContext) -> dict[str, Any]:
        terms = self.model_dump(include={"keys", "pattern", "ttl", "connection"})
        found = _renew(self._targets, context.plan.id, terms, context.guard.lease_left)
        longest = self.ttl / _RENEWALS_PER_TTL
        context.guard.keep_alive(context.redactor.seal(terms), min(self.interval or longest, longest))
        missing = [key for key in self.keys or () if not found[key]]
        return {"renewed": sum(found.values()), "missing": missing}


def renew_again(
    targets: Targets, plan_id: str, terms: dict[str, Any], may_continue: Callable[[], bool]
) -> str | None:
    """Makes a later renewal, on any worker. Returns a description of the problem, if there is one."""
    missing = sum(not exists for exists in _renew(targets, plan_id, terms, may_continue).values())
    return f"{missing:,} of its keys are missing" if missing else None


def _renew(
    targets: Targets, plan_id: str, terms: dict[str, Any], may_continue: Callable[[], object]
) -> dict[str | bytes, bool]:
    """Extends the keys, and returns whether each exists.

    An error is raised after all keys have been tried.
    """
    reserved = tuple(prefix.encode() for prefix in targets.reserved_prefixes)
    found: dict[str | bytes, bool | Exception] = {}
    with targets.redis(terms["connection"]) as client:
        keys = find(client, terms["keys"] or Pattern(terms["pattern"]))
        # A pattern may match Executor's own keys, such as a tenant's lock.
        keys = tuple(key for key in keys if not (isinstance(key, bytes) and key.startswith(reserved)))
        # Check before each batch: the renewal may have been delayed, and a rollback may have begun since.
        for start in takewhile(lambda _: may_continue(), range(0, len(keys), BATCH)):
            batch = keys[start : start + BATCH]
            found |= zip(batch, extend(client, [(key, terms["ttl"]) for key in batch]), strict=True)
            note_renewal(client, targets, plan_id, [key for key in batch if found[key] is True], terms["ttl"])
        if errors := [result for result in found.values() if isinstance(result, Exception)]:
            raise errors[0]
    return {key: bool(exists) for key, exists in found.items()}
