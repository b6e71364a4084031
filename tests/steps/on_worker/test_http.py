import gzip
import json
import socket
import ssl
import threading
import time
from contextlib import suppress

import pytest

from tests.support.plans import post
from tests.support.processes import free_port
from tests.support.target import HANG_UP, Reply, Target


def test_a_body_makes_it_a_post_and_one_expression_keeps_its_type(run, target):
    body = {
        "size": "{{ tenant.size }}",
        "text": "size {{ tenant.size }}",
        "{{ tenant.id }}": "{{ vars.tags }}",
    }
    headers = {"X-Tenant": "{{ tenant.name }}", "X-Size": "{{ tenant.size }}"}

    run(
        {"type": "http", "url": target.url, "json": body, "headers": headers},
        tenant={"size": 3, "name": "Zoë 東"},
        vars={"tags": ["a"]},
    )

    (seen,) = target.seen
    assert (seen.method, seen.headers["content-type"]) == ("POST", "application/json")
    assert json.loads(seen.body) == {"size": 3, "text": "size 3", "t0": ["a"]}
    assert (seen.headers["x-tenant"].encode("latin-1").decode(), seen.headers["x-size"]) == ("Zoë 東", "3")


def test_the_output_has_status_headers_and_body(output, target):
    target.on("/jobs", Reply(202, {"items": [7]}, {"Location": "jobs/7", "X-Trace": "abc"}))

    result = output({"type": "http", "url": f"{target.url}/jobs"})

    assert (target.seen[0].method, result["status"], result["body"]) == ("GET", 202, {"items": [7]})
    assert (result["headers"]["location"], result["headers"]["x-trace"]) == (f"{target.url}/jobs/7", "abc")


@pytest.mark.parametrize("reply", [Reply(408), Reply(429), Reply(500), Reply(503), HANG_UP])
def test_a_transient_failure_is_retried_from_its_step_with_the_same_key(run, target, reply):
    target.on("/flaky", reply, reply, Reply())

    task = run(post(target, "before"), post(target, "flaky"))

    assert (task.status, target.paths()) == ("COMPLETED", ["/before/t0", *["/flaky/t0"] * 3])
    assert len({seen.key for seen in target.requests("/flaky")}) == 1


def test_retries_back_off_and_run_out(run, target):
    target.on("/down", Reply(503, b"try later"))

    task = run(
        post(target, "down"), stage_keys={"retry": {"maxRetries": 2, "delay": "200ms", "multiplier": 3}}
    )

    assert (task.failure.type, task.failure.code) == ("EXECUTION", "HTTP_503")
    assert task.failure.message == f"POST {target.url}/down/t0 answered 503: try later"
    first, second, third = (seen.at for seen in target.seen)
    assert second - first >= 0.14
    assert third - second >= 0.44


def test_retry_after_is_honoured(run, target):
    target.on("/busy", Reply(429, headers={"Retry-After": 1}), Reply())

    assert run(post(target, "busy")).status == "COMPLETED"
    assert target.seen[1].at - target.seen[0].at >= 0.99


def test_a_retry_after_beyond_the_time_out_fails_at_once(run, target):
    target.on("/busy", Reply(429, headers={"Retry-After": 7200}))

    failure = run(post(target, "busy")).failure

    assert (failure.type, len(target.seen)) == ("TIMEOUT", 1)
    assert "HTTP_429" in failure.message


@pytest.mark.parametrize(
    ("reply", "keys", "code"),
    [
        (Reply(404), {}, "HTTP_404"),
        (Reply(200), {"expect_status": 201}, "HTTP_200"),
        (Reply(200, {"code": 7}), {"expect": {"code": 0}}, "MISMATCH"),
        (Reply(200, b"<html>"), {"expect": {"code": 0}}, "MISMATCH"),
        (Reply(302, headers={"Location": "/login"}), {}, "HTTP_302"),
        (Reply(200, b"x" * (10 * 2**20 + 1)), {}, "TOO_LARGE"),
        (Reply(200, gzip.compress(b"x" * 2**25), {"Content-Encoding": "gzip"}), {}, "TOO_LARGE"),
        (Reply(200, b"[" * 150 + b"]" * 150), {"id": "kept"}, "BAD_OUTPUT"),
        (HANG_UP, {"idempotent": False}, "OUTCOME_UNKNOWN"),
        (Reply(504), {"idempotent": False}, "HTTP_504"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_these_failures_are_final(run, target, reply, keys, code):
    target.on("/", reply)

    assert (run(post(target, "call", **keys)).failure.code, len(target.seen)) == (code, 1)


def test_a_request_that_was_refused_is_retried_even_if_not_idempotent(run, target):
    target.on("/", Reply(503), Reply(409))

    assert run(post(target, "call", idempotent=False, expectStatus=[200, 409])).status == "COMPLETED"
    closed = {"type": "http", "url": f"http://127.0.0.1:{free_port()}", "idempotent": False}
    assert run(closed).failure.code == "CONNECTION"


def test_the_time_out_covers_a_body_that_drips(run, target):
    def drip():
        for _ in range(100):
            time.sleep(0.1)
            yield b" "

    target.on("/", Reply(200, drip, {"Content-Length": 100}))

    failure = run(post(target, "slow", timeout="500ms"), retry={"max_retries": 0}).failure

    assert (failure.type, failure.code) == ("TIMEOUT", "HTTP_TIMEOUT")


def test_the_time_out_covers_headers_that_drip(run):
    def drip():
        with server.accept()[0] as peer, suppress(OSError):
            peer.sendall(b"HTTP/1.1 200 OK\r\n")
            for number in range(50):
                time.sleep(0.1)
                peer.sendall(b"X-%d: y\r\n" % number)
            answered.set()

    answered = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=drip, daemon=True).start()
        step = {"type": "http", "url": f"http://127.0.0.1:{server.getsockname()[1]}", "timeout": "500ms"}

        failure = run(step, retry={"max_retries": 0}).failure

    assert (failure.code, answered.is_set()) == ("HTTP_TIMEOUT", False)


def test_an_interim_response_is_not_taken_for_the_answer(run):
    def answer():
        with server.accept()[0] as peer:
            peer.recv(65536)
            peer.sendall(b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer, daemon=True).start()

        task = run(
            {"type": "http", "url": f"http://127.0.0.1:{server.getsockname()[1]}", "expect_status": 204}
        )

    assert task.status == "COMPLETED"


def test_a_certificate_that_is_refused_leaves_no_doubt(run, target, certificate):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*certificate)
    target.socket = tls.wrap_socket(target.socket, server_side=True)

    failure = run({"type": "http", "url": target.url.replace("http", "https"), "idempotent": False}).failure

    assert (failure.code, target.seen) == ("CONNECTION", [])
    assert "CERTIFICATE_VERIFY_FAILED" in failure.message


def test_the_outputs_of_a_task_have_one_limit(run, target):
    target.on("/", Reply(200, b"x" * 600_000))

    failure = run(post(target, "a", id="a"), post(target, "b", id="b")).failure

    assert (failure.code, len(target.seen)) == ("BAD_OUTPUT", 2)
    assert "limit of 1,024 KiB" in failure.message


def test_a_body_that_breaks_off_is_not_a_success(run, target):
    target.on("/", Reply(200, b"{}", {"Content-Length": 100, "Connection": "close"}))

    assert run(post(target, "cut"), retry={"max_retries": 0}).failure.code == "CONNECTION"


def test_the_stages_time_out_cuts_a_request_short(run, target):
    target.hold("/")

    failure = run(post(target, "hangs"), post(target, "never"), stage_keys={"timeout": 1}).failure

    assert (failure.type, failure.code, target.paths()) == ("TIMEOUT", "STAGE_TIMEOUT", ["/hangs/t0"])


def test_a_redirect_to_another_host_carries_no_credentials(run, target):
    with Target() as other:
        target.on("/old", Reply(307, headers={"Location": "/new"}))
        target.on("/new", Reply(308, headers={"Location": other.url}))

        assert run(post(target, "old", headers={"X-Api-Key": "k"}, body="hello")).status == "COMPLETED"

    assert [seen.headers["x-api-key"] for seen in target.seen] == ["k", "k"]
    assert (other.seen[0].body, "x-api-key" in other.seen[0].headers) == (b"hello", False)


def test_tenant_data_stays_data_in_a_url(run, target):
    tenant = {"base": f"{target.url}/", "path": "../a b/{{ 7*7 }}?x#y", "query": "a&b=c"}

    run({"type": "http", "url": "{{ tenant.base }}/x/{{ tenant.path }}?q={{ tenant.query }}"}, tenant=tenant)

    assert target.paths() == ["/x/..%2Fa%20b%2F%7B%7B%207%2A7%20%7D%7D%3Fx%23y?q=a%26b%3Dc"]
