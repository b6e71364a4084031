"""A gateway for steps to change."""

import json

import pytest


@pytest.fixture
def gateway(monkeypatch, target):
    monkeypatch.setenv("EXECUTOR_SERVICES", json.dumps({"gateway": [target.url + "/a", target.url + "/b"]}))
