"""Traces with OpenTelemetry, which is loaded only if the host program or OTEL_* variables set it up."""

import logging
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import Any

from executor.domain.trace import Trace

log = logging.getLogger(__name__)
_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
_FLUSH_MILLIS = 2000


@dataclass(frozen=True)
class Span:
    # The trace context to send with requests that are made inside the span.
    trace: Trace | None
    # Records the outcome of the work, and whether it is a failure.
    end: Callable[[str, bool], None] = lambda outcome, failed: None


class Tracer:
    def span(
        self, name: str, parent: Trace | None, attributes: Mapping[str, str], stand_in: Trace | None = None
    ) -> AbstractContextManager[Span]:
        """Opens a span under `parent`, or else under `stand_in`, or else under the caller's current span.

        With tracing off, no span is opened, and `parent` is passed on unchanged.
        """
        if provider := _hosts_provider() or self._own_provider:
            return _span(provider, name, parent or stand_in, attributes)
        return nullcontext(Span(parent))

    def inside(self, trace: Trace | None) -> AbstractContextManager[object]:
        """Makes a span of another process the current one, so that new spans become its children."""
        return _inside(trace) if trace and _hosts_provider() else nullcontext()

    def in_span(self) -> bool:
        trace = sys.modules.get("opentelemetry.trace")
        return trace is not None and bool(trace.get_current_span().get_span_context().is_valid)

    def take_over(self) -> None:
        """Makes Executor's provider the global one, so that the spans of custom steps are exported too.

        Call it only in Executor's own processes, never in a host program.
        """
        if not _hosts_provider() and self._own_provider:
            from opentelemetry import trace

            trace.set_tracer_provider(self._own_provider)

    def flush(self) -> None:
        """Exports the pending spans. A pool process needs this, as it ends without running exit handlers."""
        if flush := getattr(_hosts_provider(), "force_flush", None):
            flush(_FLUSH_MILLIS)

    @cached_property
    def _own_provider(self) -> Any:
        default = "otlp" if any(map(os.environ.get, _ENDPOINTS)) else "none"
        exporter = os.environ.get("OTEL_TRACES_EXPORTER", "").strip().lower() or default
        if exporter == "none" or os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
            return None
        try:
            return _provider(exporter)
        except ImportError:
            log.warning("Tracing is off: install Executor again with its `tracing` extra.")
        except ValueError as error:
            log.warning("Tracing is off: %s", error)
        return None


def _hosts_provider() -> Any:
    if (trace := sys.modules.get("opentelemetry.trace")) is None:
        return None
    provider = trace.get_tracer_provider()
    return None if isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider) else provider


def _provider(exporter: str) -> Any:
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter

    from executor.telemetry.otlp import otlp_exporter

    if exporter not in ("otlp", "console"):
        raise ValueError(f"OTEL_TRACES_EXPORTER is {exporter!r}, and must be otlp, console or none.")
    own = {"service.name": "executor", "service.version": version("rollout-executor")}
    named = not str(Resource.create().attributes["service.name"]).startswith("unknown_service")
    provider = TracerProvider(resource=Resource.create({} if named else own))
    to = otlp_exporter() if exporter == "otlp" else ConsoleSpanExporter(out=sys.__stderr__ or sys.stderr)
    provider.add_span_processor(BatchSpanProcessor(to))
    return provider


@contextmanager
def _inside(trace: Trace) -> Iterator[None]:
    from opentelemetry import context
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    token = context.attach(TraceContextTextMapPropagator().extract(trace.headers))
    try:
        yield
    finally:
        context.detach(token)


@contextmanager
def _span(provider: Any, name: str, parent: Trace | None, attributes: Mapping[str, str]) -> Iterator[Span]:
    from opentelemetry.trace import StatusCode
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    w3c, carrier = TraceContextTextMapPropagator(), dict[str, str]()
    with provider.get_tracer("executor").start_as_current_span(
        name,
        context=w3c.extract(parent.headers) if parent else None,
        attributes={f"executor.{key}": value for key, value in attributes.items()},
        # Exceptions are not recorded, because their messages have not been redacted.
        record_exception=False,
        set_status_on_exception=False,
    ) as span:

        def end(outcome: str, failed: bool) -> None:
            span.set_attribute("executor.outcome", outcome)
            if failed:
                span.set_status(StatusCode.ERROR, outcome)

        w3c.inject(carrier)
        yield Span(Trace.read(carrier.get("traceparent"), carrier.get("tracestate")), end)
