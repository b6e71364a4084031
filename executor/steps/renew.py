"""`renew`: keep keys alive until the Task ends."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, model_validator

from executor.application.step import Effect, Preview, RunContext
from executor.application.templates import Quoting
from executor.domain.spec import StepSpec
from executor.domain.values import PositiveDuration, Text, as_list, format_duration
from executor.renewal.keys import Pattern, extend, find
from executor.steps.redis_write.scripts import note_renewal
from executor.steps.targets import ConnectionName, Key, Targets, TargetStep

_KEYS = 10_000
# So a turn can be missed, as one is when its worker dies, and the keys still last until the next.
_TURNS_A_TTL = 3

Keys = Annotated[
    list[Key],
    Field(min_length=1, max_length=_KEYS),
    BeforeValidator(as_list, json_schema_input_type=str | list[str]),
]


class Renew(TargetStep):
    quoting: ClassVar[Mapping[str, Quoting]] = {"pattern": Quoting.GLOB}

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
        return self

    @classmethod
    def effect(cls, spec: StepSpec) -> Effect:
        return Effect.PASSING

    def preview(self) -> list[Preview]:
        keys = self.pattern or ", ".join(self.keys or ())
        return [Preview(f"{keys} (ttl {format_duration(self.ttl)})", None)]

    def run(self, context: RunContext) -> dict[str, Any]:
        terms = self.model_dump(include={"keys", "pattern", "ttl", "connection"})
        found = _renew(self._targets, context.plan.id, terms)
        if errors := [it for it in found.values() if isinstance(it, Exception)]:
            with self._targets.redis(self.connection):
                raise errors[0]
        longest = self.ttl / _TURNS_A_TTL
        context.guard.keep_alive(context.vault.seal(terms), min(self.interval or longest, longest))
        missing = [key for key in self.keys or () if not found[key]]
        return {"renewed": sum(map(bool, found.values())), "missing": missing}


def renew_again(targets: Targets, plan_id: str, terms: dict[str, Any]) -> str | None:
    """A later turn, on any worker. Returns what is amiss."""
    found = _renew(targets, plan_id, terms).values()
    failed, missing = sum(isinstance(it, Exception) for it in found), sum(it is False for it in found)
    return (
        f"of its {len(found):,} keys, {failed:,} failed and {missing:,} are missing"
        if failed or missing
        else None
    )


def _renew(targets: Targets, plan_id: str, terms: dict[str, Any]) -> dict[str | bytes, bool | Exception]:
    reserved = tuple(prefix.encode() for prefix in targets.reserved_prefixes)
    with targets.redis(terms["connection"]) as client:
        keys = find(client, terms["keys"] or Pattern(terms["pattern"]))
        # A pattern may match Executor's own, such as a tenant's lock.
        keys = tuple(key for key in keys if not (isinstance(key, bytes) and key.startswith(reserved)))
        found = dict(zip(keys, extend(client, [(key, terms["ttl"]) for key in keys]), strict=True))
        note_renewal(client, targets, plan_id, [key for key in keys if found[key] is True], terms["ttl"])
    return found
