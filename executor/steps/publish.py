"""`publish`: send a Redis Pub/Sub message."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator

from executor.domain import limits
from executor.domain.spec import StepSpec
from executor.domain.superseding import Subject
from executor.domain.values import Text, as_text
from executor.net.redis_role import publish_on_primary
from executor.steps.base import Effect, Preview
from executor.steps.context import Journal, RunContext
from executor.steps.sizes import check_size
from executor.steps.targets import ChannelConnectionName, TargetStep, located


class Publish(TargetStep):
    public_fields = name_fields = frozenset({"channel", "connection"})
    json_fields: ClassVar[Mapping[str, int]] = {"message": 1, "undo_message": 1}
    stores_data = False

    channel: Annotated[Text, Field(min_length=1)]
    message: Any
    undo_message: Any = None
    connection: ChannelConnectionName | None = None

    @model_validator(mode="after")
    def _fits_limits(self) -> Self:
        check_size("`channel`", limits.KEY_BYTES, self.channel)
        check_size("`message`", limits.VALUE_BYTES, self.message)
        check_size("`undo_message`", limits.VALUE_BYTES, self.undo_message)
        return self

    @classmethod
    def effect(cls, spec: StepSpec) -> Effect:
        return Effect.ANNOUNCEMENT

    @classmethod
    def subjects(cls, fields: Mapping[str, Any]) -> list[Subject]:
        return []

    @classmethod
    def announcement(cls, spec: StepSpec) -> StepSpec:
        message = spec["message"] if spec.get("undo_message") is None else spec["undo_message"]
        return {**{key: spec[key] for key in spec.keys() - {"id", "undo_message"}}, "message": message}

    def for_undo(self) -> Self:
        return self if self.undo_message is None else self.model_copy(update={"message": self.undo_message})

    def preview(self) -> list[Preview]:
        return [Preview(located(self.channel, self.connection), as_text(self.message))]

    def run(self, context: RunContext) -> dict[str, int]:
        context.guard.lease_left()
        with self._targets.redis(self.connection) as client:
            return {"receivers": publish_on_primary(client, self.channel, as_text(self.message))}

    def undo(self, context: RunContext, journal: Journal) -> None:
        self.run(context)
