"""`publish`: send a Redis Pub/Sub message."""

from typing import Annotated, Any

from pydantic import Field

from executor.application.step import Step, StepContext
from executor.domain.values import Text, as_text
from executor.steps.targets import TargetStep


class Publish(TargetStep):
    reserved_keys = Step.reserved_keys | {"connection", "undo_message"}

    channel: Annotated[Text, Field(min_length=1)]
    message: Any

    def run(self, context: StepContext) -> dict[str, int]:
        with self._targets.redis() as client:
            return {"receivers": client.publish(self.channel, as_text(self.message))}
