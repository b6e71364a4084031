"""Sends spans by the protocol that the OTEL_* variables name. It needs the `tracing` extra."""

import logging
import os
from collections.abc import Callable, Sequence

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

log = logging.getLogger(__name__)
# The first variable overrides the second.
_VARIABLES = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")
_DEFAULT, _GRPC = "http/protobuf", "grpc"


def otlp_exporter() -> SpanExporter:
    if _protocol() == _GRPC:
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc

        return _OnePerProcess(over_grpc.OTLPSpanExporter)
    from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http

    return over_http.OTLPSpanExporter()


def _protocol() -> str:
    """Returns the protocol. An unknown value is logged and ignored, as OpenTelemetry's specification asks."""
    for variable in _VARIABLES:
        value = os.environ.get(variable, "").strip().lower()
        if value in (_DEFAULT, _GRPC):
            return value
        if value:
            log.warning("%s is %r, and is ignored. Set it to %s or %s.", variable, value, _DEFAULT, _GRPC)
    return _DEFAULT


class _OnePerProcess(SpanExporter):
    """Opens an exporter in each process at its first span, as a gRPC channel does not survive a fork."""

    def __init__(self, make: Callable[[], SpanExporter]) -> None:
        self._make, self._by_process = make, dict[int, SpanExporter]()

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        if os.getpid() not in self._by_process:
            self._by_process[os.getpid()] = self._make()
        return self._by_process[os.getpid()].export(spans)

    def shutdown(self) -> None:
        if exporter := self._by_process.get(os.getpid()):
            exporter.shutdown()
