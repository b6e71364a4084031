"""`ack`: write, publish, and verify that every client reports the written value's footprint."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any, ClassVar, Self

from pydantic import PlainValidator, model_validator

from executor.ack.footprint import (
    Footprint,
    as_jmespath,
    check_change,
    parse,
    read_footprint,
    reported_already,
    shows_whole,
)
from executor.ack.retries import publishes_again
from executor.domain.expectation import same, show
from executor.domain.failure import FailureType
from executor.domain.model import Model
from executor.domain.outcomes import Fault, StepError, Wait
from executor.domain.pattern import compile_pattern
from executor.domain.search import check_expression
from executor.domain.spec import StepSpec
from executor.domain.superseding import Subject
from executor.domain.values import PositiveDuration, Text, snake_keys
from executor.net.http.messages import Response
from executor.settings import Settings
from executor.steps.base import BaseStep, Deferred, Effect, add_missing
from executor.steps.context import Journal, RestoreContext, RunContext
from executor.steps.health_check import HealthCheck, Poll
from executor.steps.publish import Publish
from executor.steps.redis_write import RedisWrite
from executor.steps.redis_write.record import Write
from executor.steps.request import mismatch
from executor.telemetry.metrics import Counted
from executor.templates.find import templates_in
from executor.templates.render import references

_OUTCOME_BY_CODE = {"ACK_TIMEOUT": "timeout", "MISMATCH": "mismatch"}
# The last poll starts at the deadline, and still gets this long for its answers.
_LAST_POLL_SECONDS = 1


class Regex(Model):
    regex: Text


def _parse_footprint(written: object) -> Footprint:
    if isinstance(written, str):
        return check_expression(as_jmespath(written))
    if isinstance(written, dict):
        return compile_pattern(Regex.model_validate(written).regex)
    raise ValueError("must be a JMESPath expression, or {regex: ...}")


FootprintField = Annotated[Any, PlainValidator(_parse_footprint, json_schema_input_type=str | Regex)]


class Verify(HealthCheck):
    public_fields = HealthCheck.public_fields | {"footprint"}

    # Where the footprint is in a client's answer, if that differs from where it is in the written value.
    footprint: FootprintField = None

    @property
    def _judges_body(self) -> bool:
        return True


class Ack(BaseStep):
    parts: ClassVar[Mapping[str, type[BaseStep]]] = {
        "write": RedisWrite,
        "publish": Publish,
        "verify": Verify,
    }
    public_fields = frozenset({"footprint", "timeout"})

    write: RedisWrite
    publish: Publish
    verify: Verify
    footprint: FootprintField = "version"
    timeout: PositiveDuration | None = None

    @model_validator(mode="after")
    def _can_be_verified(self) -> Self:
        parts = [part for part in (self.write, self.publish, self.verify) if isinstance(part, BaseStep)]
        if any(part.id or part.sensitive for part in parts):
            raise ValueError("`id` and `sensitive` go on the ack step itself")
        if isinstance(self.verify, Verify) and self.verify.attempts is None and self.timeout is None:
            raise ValueError("give `timeout`, or `attempts` in `verify`")
        known = (
            isinstance(self.write, RedisWrite)
            and self.write.known
            and not isinstance(self.footprint, Deferred)
        )
        if known and self._expected is None:
            raise ValueError(f"the written value has no footprint at {_footprint_text(self.footprint)}")
        return self

    @classmethod
    def fill_defaults(cls, spec: StepSpec, settings: Settings) -> None:
        given = snake_keys(spec)
        if not isinstance(verify := given.get("verify"), dict):
            return
        defaults = Verify.defaults(verify, settings)
        # The footprint is checked instead of the plan's version.
        del defaults["expect"]
        if given.get("timeout") is not None:
            # The default number of attempts must not end the step before its own `timeout`.
            del defaults["attempts"]
        add_missing(verify, defaults)

    @classmethod
    def effect(cls, spec: StepSpec) -> Effect:
        return Effect.JOURNALLED

    @classmethod
    def has_undo(cls, spec: StepSpec) -> bool:
        return True

    @classmethod
    def is_check(cls, spec: StepSpec) -> bool:
        """A value that is made by chance would not give the same footprint again."""
        return not any(references(template).by_chance for _, template in templates_in(spec.get("write"), ()))

    @classmethod
    def shown_as(cls, spec: StepSpec) -> list[StepSpec]:
        kinds = {"write": "redis_write", "publish": "publish", "verify": "health_check"}
        parts = {kinds[key]: value for key, value in snake_keys(spec).items() if key in kinds}
        if not all(isinstance(part, dict) for part in parts.values()):
            return [spec]
        shown = []
        for kind in kinds.values():
            fields = {key: value for key, value in snake_keys(parts[kind]).items() if key != "footprint"}
            shown.append({**fields, "type": kind, "sensitive": spec.get("sensitive", False)})
        return shown

    @classmethod
    def locations(cls, spec: StepSpec) -> list[list[object]]:
        return RedisWrite.locations(snake_keys(spec["write"])) if isinstance(spec.get("write"), dict) else []

    @classmethod
    def subjects(cls, fields: Mapping[str, Any]) -> list[Subject]:
        return RedisWrite.subjects(snake_keys(fields["write"]))

    @classmethod
    def restore(cls, undo: RestoreContext) -> list[str]:
        return RedisWrite.restore(undo)

    def waits(self) -> tuple[float, float]:
        least, most = self.verify.waits() if isinstance(self.verify, Verify) else (0, 0)
        if self.timeout is None:
            return least, most
        return least, min(most, self.timeout) if most else float(self.timeout)

    def run(self, context: RunContext) -> dict[str, Any] | Wait:
        if not context.state.get("written"):
            self.write.apply(context, partial(self._check_write, context))
            context.state["written"] = True
        expected = self._expected
        outcome = self._confirm(
            context, self.publish, self.verify, partial(self._fault_unless_adopted, self.verify, expected)
        )
        if isinstance(outcome, Wait):
            return outcome
        instances = [response.request.url for response in outcome.responses]
        return {"footprint": expected, "attempts": outcome.attempts, "instances": instances}

    def recheck(self, context: RunContext) -> Poll:
        """Asks the clients for their footprint, and neither writes nor publishes."""
        judge = partial(self._fault_unless_adopted, self.verify, self._expected)
        return self.verify.poll_once(context, judge)

    def undo(self, context: RunContext, journal: Journal) -> Wait | None:
        if not Write.among(journal.own):
            return None
        text = self.write.current()
        try:
            old = None if text is None else read_footprint(self.footprint, text)
        except ValueError as error:
            raise StepError(
                f"the restored value's footprint cannot be read: {error}", code="MISMATCH"
            ) from None
        # `expect` and `fail_when` describe the new value, so they do not apply to the restored one.
        verify = self.verify.model_copy(update={"expect": {}, "fail_when": {}})
        judge = (
            partial(self._fault_unless_dropped, verify)
            if old is None
            else partial(self._fault_unless_adopted, verify, old)
        )
        outcome = self._confirm(context, self.publish.for_undo(), verify, judge)
        return outcome if isinstance(outcome, Wait) else None

    @property
    def _expected(self) -> object:
        return read_footprint(self.footprint, self.write.text)

    def _check_write(self, context: RunContext, seen: Write, write: Write) -> None:
        """Refuses the write if clients could report its footprint without having adopted it."""
        try:
            self._check_change(seen, write)
            if not any(seen.before.values()) and self._may_be_stale(seen, context.guard.journal_so_far()):
                self._check_clients(context)
        except ValueError as error:
            raise StepError(f"{write.key} was not written: {error}", code="SAME_FOOTPRINT") from None

    def _may_be_stale(self, seen: Write, journal: Journal) -> bool:
        """Tells whether clients may have an old value, although the write replaces nothing.

        They may have another item of the collection, or a value that this Task has deleted.
        """
        if Write.among(journal.own):
            return False
        if any(earlier.deletes for earlier in Write.among(journal.on_key(seen.where))):
            return True
        return seen.kind in ("list", "set", "zset") and self.write.current() is None

    def _check_clients(self, context: RunContext) -> None:
        """Raises ValueError if a client already reports the new footprint for some other value."""
        for answer in self.verify.ask_all(context):
            if not isinstance(answer, Response) or shows_whole(answer.text, self.write.text):
                continue
            if self._fault_unless_adopted(self.verify, self._expected, answer) is None:
                raise reported_already(str(answer.request), self._expected)

    def _check_change(self, seen: Write, write: Write) -> None:
        """Compares footprints with the current value and the one before an earlier try.

        A client may have either of them.
        """
        for old in (seen, write):
            if old.changes_nothing:
                return
            text = self.write.text_of(old.found)
            check_change(self.footprint, text, self.write.text, rescored=old.holds == "zset")

    def _confirm(
        self, context: RunContext, publish: Publish, verify: Verify, judge: Callable[[Response], Fault | None]
    ) -> Poll | Wait:
        """Publishes if that has not been done yet, and polls the clients once."""
        state, guard = context.state, context.guard

        def announce() -> None:
            state["heard"] = publish.run(context)["receivers"] or state.get("heard", 0)

        if "published_at" not in state:
            announce()
            state["published_at"] = guard.now()

        def seconds_left() -> float:
            return float((self.timeout or float("inf")) - (guard.now() - state["published_at"]) / 1000)

        poll_timeout = min(verify.timeout, max(seconds_left(), _LAST_POLL_SECONDS))
        try:
            if (poll := verify.model_copy(update={"timeout": poll_timeout}).poll(context, judge)).passed:
                guard.measures.count(Counted.ACKS, "success")
                return poll
            if seconds_left() <= 0:
                raise poll.failure("ACK_TIMEOUT", FailureType.TIMEOUT)
        except Fault as fault:
            guard.measures.count(Counted.ACKS, _OUTCOME_BY_CODE.get(fault.code, "error"))
            if not state["heard"]:
                fault.args = (f"{fault}; the channel {publish.channel} had no subscribers",)
            raise
        if poll.faults and publishes_again(poll.attempts):
            announce()
        pause = min(max(verify.interval, poll.retry_after), seconds_left())
        return Wait(max(pause, 0), "clients to adopt a value")

    def _reported(self, response: Response) -> object:
        """Returns the footprint that a client reports, or a Fault if it cannot be read."""
        try:
            return read_footprint(self.verify.footprint or self.footprint, response.text)
        except ValueError as error:
            return mismatch(response, str(error))

    def _fault_unless_adopted(self, verify: Verify, expected: object, response: Response) -> Fault | None:
        if fault := verify.fault_in(response):
            return fault
        if isinstance(actual := self._reported(response), Fault):
            return actual
        if same(actual, expected):
            return None
        return mismatch(response, f"the footprint is {show(actual)}, expected {show(expected)}")

    def _fault_unless_dropped(self, verify: Verify, response: Response) -> Fault | None:
        """Judges an answer in an undo that has no old footprint: the client must have dropped the new one."""
        if response.status in (404, 410):
            return None
        if fault := verify.fault_in(response):
            return fault
        if isinstance(reported := self._reported(response), Fault):
            return reported
        if same(reported, self._expected):
            return mismatch(response, f"the footprint is still {show(self._expected)}")
        needs_json = isinstance(verify.footprint or self.footprint, str)
        if reported is None and needs_json and isinstance(body := parse(response.text), str) and body:
            return mismatch(response, "the answer is not JSON, so its footprint cannot be read")
        return None


def _footprint_text(footprint: Footprint) -> str:
    return repr(getattr(footprint, "pattern", footprint))
