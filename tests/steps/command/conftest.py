import json
from dataclasses import replace

import pytest

from executor.engine.runner.step_call import StepCaller
from tests.support.commands import WITH_SHELL
from tests.support.plans import QUICK_RETRY, SECRET, plan, stage


@pytest.fixture
def settings():
    return {**WITH_SHELL, "secret_token": SECRET}


@pytest.fixture
def finish(bench):
    """Runs a plan's stages, without the waits between retries, and returns its only Task."""

    def finish(plan_id):
        while bench.drain():
            bench.wake()
        return bench.task(plan_id)

    return finish


@pytest.fixture
def run(bench, finish):
    """Runs steps as one stage for one tenant, and returns its Task."""

    def run(*steps, tenant=None, stage_keys=None, **keys):
        only = stage("only", *steps, **(stage_keys or {}))
        tenants = [{"id": "t0", **(tenant or {})}]
        return finish(bench.submit(plan(only, tenants=tenants, retry=QUICK_RETRY, **keys)))

    return run


@pytest.fixture
def output(run, redis):
    """Runs a step, and returns its output as a later step sees it."""

    def output(step, **keys):
        keep = {"type": "redis_write", "key": "output", "value": "{{ steps.it }}"}
        task = run({**step, "id": "it"}, keep, **keys)
        assert task.status == "COMPLETED", task.failure
        return json.loads(redis.get("output"))

    return output


@pytest.fixture
def logged(monkeypatch):
    """The texts that steps pass to `context.log`."""
    texts, context = [], StepCaller._context
    monkeypatch.setattr(
        StepCaller, "_context", lambda *given, **keys: replace(context(*given, **keys), log=texts.append)
    )
    return texts
