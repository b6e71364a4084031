"""Receives OTLP spans, over HTTP and over gRPC."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as service
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)


def spans_posted_to(target):
    batches = [
        ExportTraceServiceRequest.FromString(request.body) for request in target.requests("/v1/traces")
    ]
    return [span for batch in batches for span in _spans_in(batch)]


@contextmanager
def grpc_collector():
    """Yields the environment variables that send spans here, and the list in which they arrive."""
    spans = []

    class Collector(service.TraceServiceServicer):
        def Export(self, request, context):
            spans.extend(_spans_in(request))
            return ExportTraceServiceResponse()

    server = grpc.server(ThreadPoolExecutor(1))
    service.add_TraceServiceServicer_to_server(Collector(), server)
    variables = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}",
        "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
        "OTEL_BSP_SCHEDULE_DELAY": "100",
    }
    server.start()
    try:
        yield variables, spans
    finally:
        server.stop(None).wait()


def _spans_in(batch):
    return [
        span for resource in batch.resource_spans for scope in resource.scope_spans for span in scope.spans
    ]
