"""`health_check`: poll until every instance gives the expected answer."""

from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from executor.application.step import Effect, Preview, StepContext, StepError, Wait
from executor.domain.expectation import Expectation, mismatches
from executor.domain.failure import FAIL_WHEN
from executor.domain.spec import StepSpec
from executor.domain.values import PositiveCount, PositiveDuration, as_text
from executor.steps.exchange import NoAnswer, Response
from executor.steps.request import RequestStep, Url

_AT_ONCE = 32


class HealthCheck(RequestStep):
    url: Url | None = None
    urls: Annotated[list[Url], Field(min_length=1)] | None = None
    # The settings supply these two, and `expect`, when the plan is submitted.
    interval: PositiveDuration
    attempts: PositiveCount
    consecutive: PositiveCount = 1
    fail_when: Expectation = Field(default_factory=dict)

    @model_validator(mode="after")
    def _can_pass(self) -> Self:
        if (self.url is None) == (self.urls is None):
            raise ValueError("give either `url` or `urls`")
        if (
            isinstance(self.consecutive, int)
            and isinstance(self.attempts, int)
            and self.consecutive > self.attempts
        ):
            raise ValueError(f"`consecutive` cannot be more than `attempts` ({self.attempts})")
        return self

    @classmethod
    def effect(cls, spec: StepSpec) -> Effect:
        return Effect.NONE

    def preview(self) -> list[Preview]:
        return [self._preview(url) for url in ([self.url] if self.url else self.urls or ())]

    def waits(self) -> tuple[float, float]:
        return self.interval * (self.consecutive - 1), self.interval * (self.attempts - 1)

    def run(self, context: StepContext) -> dict[str, Any] | Wait:
        answers = self._ask_all(context)
        responses = [answer for answer in answers if isinstance(answer, Response)]
        state = context.state
        polls = state["attempts"] = state.get("attempts", 0) + 1
        for response in responses:
            if self.fail_when and not mismatches(self.fail_when, response.body):
                message = f"{response.request} matched fail_when: {as_text(response.body)}"
                raise StepError(message, code=FAIL_WHEN, attempts=polls, response=response.answer)
        faults: list[StepError] = [answer for answer in answers if isinstance(answer, NoAnswer)]
        faults += filter(None, map(self._fault, responses))

        state["passes"] = 0 if faults else state.get("passes", 0) + 1
        if state["passes"] >= self.consecutive:
            return {"body": responses[0].body}
        if polls < self.attempts:
            return Wait(self.interval, "a health check")
        if not faults:
            message = f"{state['passes']} of {self.consecutive} passes in a row"
            raise StepError(
                f"after {self.attempts} attempts, only {message}", code="UNSTABLE", attempts=polls
            )
        share = f" on {len(faults)} of {len(answers)} instances" if len(answers) > 1 else ""
        message = f"after {self.attempts} attempts{share}, {faults[0]}"
        raise StepError(message, code=faults[0].code, attempts=polls, response=faults[0].response)

    def _ask_all(self, context: StepContext) -> list[Response | NoAnswer]:
        def ask(url: str) -> Response | NoAnswer:
            try:
                return self._send(url, context, self._targets.http, {})
            except NoAnswer as error:
                return error

        if self.url:
            return [ask(self.url)]
        with ThreadPoolExecutor(_AT_ONCE) as threads:
            return list(threads.map(ask, self.urls or ()))
