"""W3C Trace Context, and OpenTelemetry's variables."""

import json
import subprocess
import sys

import pytest

from executor.domain.trace import Trace
from tests.support.collector import grpc_collector, spans_posted_to
from tests.support.fleet import CALLER
from tests.support.plans import plan
from tests.support.target import Reply

LONG = "long=" + "x" * 200


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("a=1,b@c=2 3", "a=1,b@c=2 3"),
        (" a=1 ,,\tb= 2", "a=1,b= 2"),
        ("a=1,B=2,c,d=é,e=1\r\nHost: f,a=2", "a=1"),
        (",".join(f"k{n}=v" for n in range(40)), ",".join(f"k{n}=v" for n in range(32))),
        (f"{LONG},a=1", f"{LONG},a=1"),
        (f"{LONG},a{LONG},b{LONG},c=1", f"{LONG},a{LONG},c=1"),
        (",".join(f"k{n}={'v' * 97}" for n in range(8)), ",".join(f"k{n}={'v' * 97}" for n in range(5))),
        ("", None),
        (5, None),
    ],
)
def test_tracestate_keeps_its_valid_members_up_to_the_limits(given, kept):
    assert Trace.read(CALLER, given) == Trace(CALLER, kept)


@pytest.mark.parametrize("parent", [None, "junk", f"{CALLER}-more", f"ff{CALLER[2:]}", CALLER.upper()])
def test_tracestate_means_nothing_without_a_valid_traceparent(parent):
    assert Trace.read(parent, "a=1") is None


def test_a_later_version_of_traceparent_goes_on_as_version_00():
    assert Trace.read(f"01{CALLER[2:]}-more", "a=1") == Trace(CALLER, "a=1")


def submit_in_a_process(monkeypatch, variables):
    for name, value in {**variables, "TRACEPARENT": CALLER, "TRACESTATE": "a=1"}.items():
        monkeypatch.setenv(name, value)
    script = "import executor, json, sys; executor.Client().submit(json.loads(sys.argv[1]))"
    command = [sys.executable, "-c", script, json.dumps(plan(name="p"))]
    return subprocess.run(command, capture_output=True, text=True, check=True).stderr


def test_spans_go_out_over_grpc_if_the_variable_for_traces_says_so(redis_server, monkeypatch):
    protocols = {"OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf", "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "GRPC"}
    with grpc_collector() as (variables, spans):
        submit_in_a_process(monkeypatch, variables | protocols)

    assert [(span.name, span.trace_state) for span in spans] == [("submit p", "a=1")]


def test_a_protocol_that_cannot_be_spoken_is_named_and_the_default_is_used(redis_server, target, monkeypatch):
    target.on("/v1/traces", Reply(body=b""))
    variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": target.url, "OTEL_EXPORTER_OTLP_PROTOCOL": "http/json"}

    log = submit_in_a_process(monkeypatch, variables)

    assert "OTEL_EXPORTER_OTLP_PROTOCOL is 'http/json'" in log
    assert [span.name for span in spans_posted_to(target)] == ["submit p"]
