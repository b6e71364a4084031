"""Provides a fixture that defines the service `gateway`, with the instances /a and /b of `target`."""

import json

import pytest


@pytest.fixture
def gateway(monkeypatch, target):
    monkeypatch.setenv("EXECUTOR_SERVICES", json.dumps({"gateway": [target.url + "/a", target.url + "/b"]}))
