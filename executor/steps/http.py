"""`http`: send one request, or one to each instance of a service."""

import random
import re
from collections.abc import Mapping
from dataclasses import replace
from hashlib import sha256
from typing import Any, Self

from pydantic import model_validator

from executor.domain.failure import OUTCOME_UNKNOWN
from executor.domain.outcomes import Fault, StepError, Terminated
from executor.domain.spec import StepSpec
from executor.domain.superseding import Subject, other_subject
from executor.domain.task.keys import Rejection
from executor.domain.values import Choice, as_text
from executor.net.http.messages import Response
from executor.steps.base import Effect, Preview
from executor.steps.context import RunContext
from executor.steps.request import RequestStep, Unanswered
from executor.templates.render import is_template

# These statuses mean that the server did not act. After any other 5xx, it may have.
_NOT_ACTED_ON = (408, 429, 503)
# These statuses mean that a gateway got no answer from the server behind it.
_NO_ANSWER = (502, 504)
# These statuses mean that the server itself failed. Higher ones, such as Cloudflare's 524, are a gateway's.
_FAILED = range(500, 512)
# A server that honours Idempotency-Key gives this status while an earlier request with that key is running.
_STILL_RUNNING = 409


class Pick(Choice):
    ROUND_ROBIN = "round_robin"
    RANDOM = "random"
    ALL = "all"


class Http(RequestStep):
    public_fields = RequestStep.public_fields | {"pick"}
    stores_data = False

    pick: Pick | None = None
    idempotent: bool = True

    @model_validator(mode="after")
    def _one_address(self) -> Self:
        if (self.url is None) == (self.service is None):
            raise ValueError("give either `url` or `service`")
        if self.pick is not None and self.service is None:
            raise ValueError("`pick` goes with `service`")
        return self

    @classmethod
    def effect(cls, spec: StepSpec) -> Effect:
        return Effect.NONE if _method(spec).upper() in ("GET", "HEAD", "OPTIONS") else Effect.LASTING

    @classmethod
    def is_check(cls, spec: StepSpec) -> bool:
        """A GET that expects nothing may be a trigger, such as `/reload`."""
        return cls.effect(spec) is Effect.NONE and bool(spec.get("expect") or spec.get("expect_status"))

    @classmethod
    def describe(cls, spec: StepSpec) -> str:
        method, where = _method(spec), spec.get("url") or f"{spec.get('service')} {spec.get('path') or '/'}"
        return f"{method if is_template(method) else method.upper()} {where}"

    @classmethod
    def subjects(cls, fields: Mapping[str, Any]) -> list[Subject]:
        where = (
            fields.get("url") or f"{fields.get('service')} /{as_text(fields.get('path') or '').lstrip('/')}"
        )
        return [other_subject("url", re.split("[?#]", as_text(where))[0].strip().rstrip("/"))]

    def preview(self) -> list[Preview]:
        how_many = "all" if self.pick is Pick.ALL else "one"
        return [self._preview(self.url or self._url_on(f"({how_many} of {self.service})"))]

    def run(self, context: RunContext) -> dict[str, Any]:
        try:
            return self._run(context)
        except (StepError, Terminated) as error:
            if self._writes and _leaves_in_doubt(error):
                context.guard.doubt()
                context.state["slow"] = context.state.get("slow") or _is_slow(error)
            raise

    @property
    def _writes(self) -> bool:
        spec = {"method": self.method, "json": self.json_body, "form": self.form, "body": self.body}
        return self.effect(spec) is Effect.LASTING

    def _run(self, context: RunContext) -> dict[str, Any]:
        if url := context.state.get("in_doubt"):
            raise _unknown(f"the worker was lost during the request to {context.redactor.unseal(url)}")
        if self.url:
            return self._call(self.url, context)
        service = self._targets.service(str(self.service))
        instances = service.all_instances() if self.pick is Pick.ALL else service.instances()
        urls = [self._url_on(instance) for instance in instances]
        if self.pick is Pick.ALL:
            return self._call_all(urls, context)
        first = (
            random.randrange(len(urls)) if self.pick is Pick.RANDOM else service.next_position() % len(urls)
        )
        return self._call_any(urls[first:] + urls[:first], context)

    def _call_any(self, urls: list[str], context: RunContext) -> dict[str, Any]:
        for url in urls[:-1]:
            try:
                return self._call(url, context)
            except Unanswered as error:
                # A slow instance may still be working on the request, so it must not go to another.
                if error.maybe_sent and error.code != "CONNECTION":
                    raise
                if error.maybe_sent and self._writes:
                    context.guard.doubt()
        return self._call(urls[-1], context)

    def _call_all(self, urls: list[str], context: RunContext) -> dict[str, Any]:
        """Calls the instances one after another.

        A retry skips those that have answered. It still calls those that discovery has dropped since the
        first try.
        """
        earlier, done = context.redactor.unseal(
            [context.state.get("urls", []), context.state.get("done", {})]
        )
        urls = list(dict.fromkeys([*earlier, *urls]))
        context.state["urls"] = context.redactor.seal(urls)
        for url in urls:
            if url not in done:
                try:
                    output = self._call(url, replace(context, idempotency_key=_key_for(url, context)))
                except Fault as fault:
                    kept = tuple(_key_for(other, context) for other in done)
                    fault.rejection = fault.rejection and replace(fault.rejection, kept_keys=kept)
                    raise
                done[url] = {**output, "url": url} if self.id or self.sensitive else {}
                context.state["done"] = context.redactor.seal(done)
        return {**done[urls[0]], "instances": list(done.values())}

    def _call(self, url: str, context: RunContext) -> dict[str, Any]:
        key = {"Idempotency-Key": context.guard.unspent(context.idempotency_key)}
        if self.idempotent:
            response = self._send(url, context, self._targets.http, key)
        else:
            response = self._send_at_most_once(url, context, key)
        if conflict := response.status == _STILL_RUNNING:
            # This server honours the key, so it answers a repeat only after the first request has ended.
            context.state.pop("slow", None)
        if fault := self.fault_in(response):
            fault.transient |= conflict and (context.guard.in_doubt or context.attempt > 1)
            fault.transient &= self.idempotent or response.status in _NOT_ACTED_ON
            is_error = 400 <= response.status < _FAILED.stop
            may_take_effect = conflict or _leaves_in_doubt(fault) or context.guard.in_doubt
            if is_error and not may_take_effect:
                fault.rejection = Rejection(context.idempotency_key if response.status in _FAILED else None)
            raise fault
        # An earlier request may still be running: this repeat can have overtaken a slow one, and a 409 that
        # `expect_status` accepts does not show that the first has ended.
        if context.state.pop("slow", False) or (conflict and context.guard.in_doubt):
            context.guard.doubt_earlier_try()
        return {"status": response.status, "headers": response.headers, "body": response.body}

    def _send_at_most_once(self, url: str, context: RunContext, key: dict[str, str]) -> Response:
        context.state["in_doubt"] = context.redactor.seal(url)
        context.guard.save()
        try:
            # Use a new connection. If the server had just closed a kept one, the outcome would be unknown.
            with self._targets.http.afresh() as http:
                return self._send(url, context, http, key)
        except Unanswered as error:
            if error.maybe_sent:
                raise _unknown(str(error)) from error
            raise
        finally:
            del context.state["in_doubt"]


def _key_for(instance: str, context: RunContext) -> str:
    """Gives each instance its own key. Instances that share a key store would skip each other's requests."""
    return f"{context.idempotency_key}-{sha256(instance.encode()).hexdigest()[:8]}"


def _leaves_in_doubt(error: StepError | Terminated) -> bool:
    if isinstance(error, Unanswered):
        return error.maybe_sent
    if isinstance(error, Fault):
        return error.response is not None and error.response.status in _NO_ANSWER
    return isinstance(error, Terminated) or error.code == OUTCOME_UNKNOWN


def _is_slow(error: StepError | Terminated) -> bool:
    """Tells whether the server was still working on the request when its caller gave up."""
    return isinstance(error, StepError) and error.code in ("HTTP_TIMEOUT", "HTTP_504")


def _method(spec: StepSpec) -> str:
    has_body = any(spec.get(field) is not None for field in ("json", "form", "body"))
    return str(spec.get("method") or ("POST" if has_body else "GET")).strip()


def _unknown(why: str) -> StepError:
    message = (
        f"{why}; the request may have taken effect, and is not sent again because of `idempotent: false`; "
        "check the target before you retry"
    )
    return StepError(message, code=OUTCOME_UNKNOWN)
