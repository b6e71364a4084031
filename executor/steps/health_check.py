"""`health_check`: poll until every instance gives the expected answer."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from executor.domain import limits
from executor.domain.expectation import Expectation
from executor.domain.failure import FAIL_WHEN, FailureType
from executor.domain.model import Flaw
from executor.domain.outcomes import Fault, StepError, Wait
from executor.domain.spec import StepSpec
from executor.domain.values import PositiveCount, PositiveDuration, as_text, snake_keys
from executor.net.http.messages import Response
from executor.settings import Settings
from executor.steps.base import Effect, Preview, add_missing
from executor.steps.context import RunContext
from executor.steps.request import AllowedUrl, RequestStep, Unanswered, answer_of, judge

_CONCURRENT_REQUESTS = 32
_FAULTS_SHOWN = 3
_OWN_EXPECT = "a check in a rollback must give its own; the default expects the version that is being undone"
_DEFAULT_EXPECT = "with no `expect`, it expects the plan's own version, before the plan has changed anything"


@dataclass(frozen=True)
class Poll:
    """The result of asking every instance once. `passes` counts the polls in a row that had no fault."""

    responses: list[Response]
    faults: list[Fault]
    asked: int
    attempts: int
    passes: int
    needed: int

    @property
    def passed(self) -> bool:
        return self.passes >= self.needed

    @property
    def retry_after(self) -> float:
        longest = max((response.retry_after for response in self.responses), default=0)
        return min(longest, limits.DURATION_SECONDS)

    def failure(self, code: str | None = None, type: FailureType = FailureType.EXECUTION) -> Fault:
        after = f"after {self.attempts} attempts"
        if not self.faults:
            message = f"{after}, the check had passed {self.passes} times in a row, and needs {self.needed}"
            return Fault(message, code=code or "UNSTABLE", type=type, attempts=self.attempts)
        share = f" on {len(self.faults)} of {self.asked} instances" if self.asked > 1 else ""
        shown = "; ".join(map(str, self.faults[:_FAULTS_SHOWN]))
        first, message = self.faults[0], f"{after}{share}, {shown}"
        return Fault(
            message, code=code or first.code, type=type, attempts=self.attempts, response=first.response
        )


class HealthCheck(RequestStep):
    public_fields = RequestStep.public_fields | {"urls", "interval", "attempts"}
    stores_data = False

    urls: Annotated[list[AllowedUrl], Field(min_length=1)] | None = None
    # When the plan is submitted, the settings supply `interval`, `attempts`, `expect` and `path`.
    interval: PositiveDuration = 3
    attempts: PositiveCount | None = None
    consecutive: PositiveCount = 1
    fail_when: Expectation = Field(default_factory=dict)

    @model_validator(mode="after")
    def _can_pass(self) -> Self:
        if [self.url, self.urls, self.service].count(None) != 2:
            raise ValueError("give one of `url`, `urls` and `service`")
        if (
            isinstance(self.consecutive, int)
            and isinstance(self.attempts, int)
            and self.consecutive > self.attempts
        ):
            raise ValueError(f"`consecutive` cannot be more than `attempts` ({self.attempts})")
        return self

    @classmethod
    def defaults(cls, spec: StepSpec, settings: Settings) -> StepSpec:
        given = settings.health_check
        has_service = snake_keys(spec).get("service") is not None
        return {
            **({"path": given.path} if has_service else {}),
            "interval": given.interval,
            "attempts": given.attempts,
            "expect": {given.field: "{{ plan.version }}"},
        }

    @classmethod
    def fill_defaults(cls, spec: StepSpec, settings: Settings) -> None:
        add_missing(spec, cls.defaults(spec, settings))

    @classmethod
    def warning_in_preflight(cls, spec: StepSpec) -> str | None:
        return None if "expect" in spec else _DEFAULT_EXPECT

    @classmethod
    def flaw_in_rollback(cls, spec: StepSpec) -> Flaw | None:
        return None if "expect" in spec else (("expect",), _OWN_EXPECT)

    @classmethod
    def effect(cls, spec: StepSpec) -> Effect:
        return Effect.NONE

    @classmethod
    def is_check(cls, spec: StepSpec) -> bool:
        return True

    def recheck(self, context: RunContext) -> Poll:
        return self.poll_once(context, self.fault_in)

    def poll_once(self, context: RunContext, fault_in: Callable[[Response], Fault | None]) -> Poll:
        """Asks every instance once. Raises the first fault, and prefers that of an instance that answered."""
        poll = self.model_copy(update={"attempts": None}).poll(context, fault_in)
        if poll.faults:
            raise next((fault for fault in poll.faults if fault.response), poll.faults[0])
        return poll

    def preview(self) -> list[Preview]:
        return [
            self._preview(url) for url in self.urls or [self.url or self._url_on(f"(all of {self.service})")]
        ]

    def waits(self) -> tuple[float, float]:
        return self.interval * (self.consecutive - 1), self.interval * ((self.attempts or 1) - 1)

    def run(self, context: RunContext) -> dict[str, Any] | Wait:
        poll = self.poll(context, self.fault_in)
        if poll.passed:
            return {"body": poll.responses[0].body}
        return Wait(max(self.interval, poll.retry_after), "a health check")

    @property
    def _judges_body(self) -> bool:
        return bool(self.expect or self.fail_when)

    def poll(self, context: RunContext, fault_in: Callable[[Response], Fault | None]) -> Poll:
        """Asks every instance once. Raises Fault if `fail_when` matches, or if the last attempt fails."""
        answers, state = self.ask_all(context), context.state
        responses = [answer for answer in answers if isinstance(answer, Response)]
        attempts = state["attempts"] = state.get("attempts", 0) + 1
        faults = [answer for answer in answers if isinstance(answer, Fault)]
        for response in responses:
            unmet = judge(self.fail_when, response, any_of=True)
            if self.fail_when and not unmet:
                message = f"{response.request} matched fail_when: {as_text(response.body)}"
                raise Fault(message, code=FAIL_WHEN, attempts=attempts, response=answer_of(response))
            # If `fail_when` cannot be evaluated, the answer may describe a failure, so it must not pass.
            if fault := fault_in(response) or (isinstance(unmet, Fault) and unmet):
                faults.append(fault)
        state["passes"] = 0 if faults else state.get("passes", 0) + 1
        poll = Poll(responses, faults, len(answers), attempts, state["passes"], self.consecutive)
        if not poll.passed and self.attempts and attempts >= self.attempts:
            raise poll.failure()
        return poll

    def ask_all(self, context: RunContext) -> list[Response | Fault]:
        def ask(url: str) -> Response | Fault:
            try:
                return self._send(url, context, self._targets.http, {})
            except Unanswered as error:
                return error

        if self.url:
            return [ask(self.url)]
        try:
            urls = self.urls or list(
                map(self._url_on, self._targets.service(str(self.service)).all_instances())
            )
        except StepError as error:
            if not error.transient:
                raise
            return [Fault(str(error), code=error.code)]
        with ThreadPoolExecutor(_CONCURRENT_REQUESTS) as threads:
            return list(threads.map(ask, urls))
