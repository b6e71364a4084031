import ssl

import pytest

from executor import BadInput, Client
from tests.support.plans import plan, post, stage


@pytest.fixture(autouse=True)
def _wanting_a_certificate(target, certificate, monkeypatch):
    """The server wants the client to show the same certificate as its own."""
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate[0])
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_cert_chain(*certificate)
    target.socket = tls.wrap_socket(target.socket, server_side=True)
    target.url = target.url.replace("http", "https")
    monkeypatch.setenv("EXECUTOR_CA_FILE", str(certificate[0]))
    monkeypatch.setenv("EXECUTOR_REDIS_URL", "memory://")


def status_of(target):
    with Client() as client:
        return client.run(plan(stage("s", post(target, "do")), retry={"max_retries": 0}), timeout=60).status


def test_a_step_shows_the_client_certificate(target, certificate, monkeypatch):
    assert (status_of(target), target.seen) == ("FAILED", [])

    monkeypatch.setenv("EXECUTOR_CLIENT_CERT", str(certificate[0]))
    with pytest.raises(BadInput, match="unless client_key does"):
        status_of(target)

    monkeypatch.setenv("EXECUTOR_CLIENT_KEY", str(certificate[1]))
    assert (status_of(target), target.paths()) == ("COMPLETED", ["/do/t0"])
