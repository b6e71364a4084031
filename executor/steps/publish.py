"""`publish`: send a Redis Pub/Sub message."""

from typing import Annotated, Any

from pydantic import Field

from executor.application.step import Effect, Preview, Step, StepContext
from executor.domain.spec import StepSpec
from executor.domain.values import Text, as_text
from executor.steps.targets import TargetStep


class Publish(TargetStep):
    reserved_keys = Step.reserved_keys | {"connection"}

    channel: Annotated[Text, Field(min_length=1)]
    message: Any
    undo_message: Any = None

    @classmethod
    def effect(cls, spec: StepSpec) -> Effect:
        return Effect.ANNOUNCEMENT

    @classmethod
    def announcement(cls, spec: StepSpec) -> StepSpec:
        message = spec["message"] if spec.get("undo_message") is None else spec["undo_message"]
        return {**{key: spec[key] for key in spec.keys() - {"id", "undo_message"}}, "message": message}

    def preview(self) -> list[Preview]:
        return [Preview(self.channel, as_text(self.message))]

    def run(self, context: StepContext) -> dict[str, int]:
        with self._targets.redis() as client:
            return {"receivers": client.publish(self.channel, as_text(self.message))}
