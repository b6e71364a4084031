"""`http`: send one request."""

from typing import Any

from executor.application.step import Effect, Preview, StepContext, StepError
from executor.application.templates import is_template
from executor.domain.spec import StepSpec
from executor.steps.exchange import NoAnswer, Response
from executor.steps.pool import http_pool
from executor.steps.request import RequestStep, Url

# With these a server says that it did not act. After any other 5xx it may have.
_NOT_ACTED_ON = (408, 429, 503)


class Http(RequestStep):
    url: Url
    idempotent: bool = True

    @classmethod
    def effect(cls, spec: StepSpec) -> Effect:
        return Effect.NONE if _method(spec).upper() in ("GET", "HEAD", "OPTIONS") else Effect.LASTING

    @classmethod
    def describe(cls, spec: StepSpec) -> str:
        method = _method(spec)
        return f"{method if is_template(method) else method.upper()} {spec.get('url')}"

    def preview(self) -> list[Preview]:
        return [self._preview(self.url)]

    def run(self, context: StepContext) -> dict[str, Any]:
        key = {"Idempotency-Key": context.idempotency_key}
        if self.idempotent:
            response = self._send(self.url, context, self._targets.http, key)
        else:
            response = self._send_at_most_once(context, key)
        if fault := self._fault(response):
            fault.transient &= self.idempotent or response.status in _NOT_ACTED_ON
            raise fault
        return {"status": response.status, "headers": response.headers, "body": response.body}

    def _send_at_most_once(self, context: StepContext, key: dict[str, str]) -> Response:
        if context.state.get("in_doubt"):
            raise _unknown(f"the worker was lost during the request to {self.url}")
        context.state["in_doubt"] = True
        context.guard.save()
        try:
            # A new connection: on a kept one that the server has just closed, the outcome would be unknown.
            with http_pool() as pool:
                return self._send(self.url, context, pool, key)
        except NoAnswer as error:
            if error.maybe_sent:
                raise _unknown(str(error)) from error
            raise
        finally:
            context.state.clear()


def _method(spec: StepSpec) -> str:
    has_body = spec.get("json") is not None or spec.get("body") is not None
    return str(spec.get("method") or ("POST" if has_body else "GET")).strip()


def _unknown(why: str) -> StepError:
    return StepError(f"{why}; it may have taken effect, and is not idempotent", code="OUTCOME_UNKNOWN")
