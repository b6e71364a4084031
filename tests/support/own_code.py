"""Defines a user's custom steps and Celery tasks. They record their calls in Redis."""

import json
import logging
import os
import time
from datetime import date
from typing import Literal

from celery import Celery
from pydantic import Field, field_validator
from redis import Redis

from executor import Step, StepError, Wait, step

app = Celery(broker=os.environ.get("EXECUTOR_REDIS_URL"), backend=os.environ.get("EXECUTOR_REDIS_URL"))


def note(what, **data):
    with Redis.from_url(os.environ["EXECUTOR_REDIS_URL"]) as redis:
        return redis.rpush(f"calls:{what}", json.dumps(data))


@step("migrate")
class Migrate(Step):
    database: str
    batches: int = Field(default=1, ge=1)
    mode: Literal["online", "offline"] = "online"
    since: date | None = None
    flaky: bool = False

    @field_validator("database")
    @classmethod
    def _lower(cls, name):
        if not name.islower():
            raise ValueError("must be in lower case")
        return name

    def run(self, context):
        done = context.state["done"] = context.state.get("done", 0) + 1
        note(
            context.plan.id,
            database=self.database,
            done=done,
            attempt=context.attempt,
            key=context.idempotency_key,
        )
        if self.flaky and context.attempt == 1:
            raise StepError("locked", transient=True)
        return Wait(0.01) if done < self.batches else {"rows": done, "tenant": context.tenant.id}

    def undo(self, context):
        if not context.state:
            context.state["asked"] = True
            return Wait(0.01)
        note(context.plan.id, undone=context.run_state["done"], output=context.output)
        return None


@step("mint")
class Mint(Step):
    """Makes up a credential, and exposes it in its state, its wait, its output or its error."""

    seed: str
    then: Literal["return", "crash", "fail"] = "return"

    def run(self, context):
        token = context.state["token"] = f"minted-{self.seed[::-1]}"
        if not context.state.get("waited"):
            context.state["waited"] = True
            return Wait(0.01, token)
        if self.then != "return":
            raise (StepError if self.then == "fail" else RuntimeError)(f"cannot store {token}")
        return {"token": token}


@step("careless")
class Careless(Step):
    password: str

    def run(self, context):
        logging.getLogger(__name__).warning("logging in with %s", self.password)
        if not context.state:
            context.state["password"] = self.password
            return Wait(0.01)
        raise RuntimeError(
            f"{context.state['password']} was refused, and is {len(context.state['password'])} long"
        )

    def undo(self, context):
        assert context.run_state["password"] == self.password


@step("enrol")
class Enrol(Step):
    """Has fields with names that are public in built-in steps."""

    key: str
    url: str
    name: str

    def run(self, context):
        return None


def hold(tenant):
    """Blocks until the test pushes to go:TENANT."""
    with Redis.from_url(os.environ["EXECUTOR_REDIS_URL"], socket_timeout=None) as redis:
        redis.lpush(f"log:{tenant}", "start")
        redis.blpop(f"go:{tenant}", 120)
        redis.lpush(f"log:{tenant}", "end")


@step("held")
class Held(Step):
    def run(self, context):
        hold(context.tenant.id)

    def undo(self, context):
        with Redis.from_url(os.environ["EXECUTOR_REDIS_URL"]) as redis:
            redis.lpush(f"log:{context.tenant.id}", "undo")


app.task(name="shop.held")(hold)


@app.task(name="shop.report", bind=True, ignore_result=True)
def report(self, seconds=0, failures=0):
    request = self.request
    note(request.schedule_id, scheduled_for=request.scheduled_for, payload=request.payload)
    time.sleep(seconds)
    if note(request.idempotency_key) <= failures:
        raise ValueError("the printer is jammed")
    return {"pages": 3}


@app.task(name="shop.reindex", bind=True)
def reindex(self, tenant, fail_first=False, **_):
    if note(self.request.idempotency_key, id=self.request.id) == 1 and fail_first:
        raise ValueError("the index is locked")
    return {"indexed": tenant}


@app.task(name="shop.retrying", bind=True)
def retrying(self, tenant):
    """Waits for `go:TENANT` on its first try, and then leaves the work to a retry."""
    with Redis.from_url(os.environ["EXECUTOR_REDIS_URL"], socket_timeout=None) as redis:
        if not self.request.retries:
            redis.lpush(f"log:{tenant}", "start")
            redis.blpop(f"go:{tenant}", 60)
            raise self.retry(countdown=3)
        redis.lpush(f"log:{tenant}", "effect")
