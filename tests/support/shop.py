"""Defines a user's own Celery app, with the priority settings that Celery's documentation suggests."""

import os
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

from celery import Celery
from kombu.utils.json import register_type

app = Celery("shop", broker=os.environ["EXECUTOR_REDIS_URL"], backend=os.environ["EXECUTOR_REDIS_URL"])
app.conf.task_default_queue = "shop"
app.conf.broker_transport_options = {"sep": ":", "priority_steps": list(range(10))}
register_type(complex, "complex", lambda number: [number.real, number.imag])


@app.task(name="shop.order")
def order():
    return {
        "id": UUID(int=1),
        "times": [datetime(2030, 1, 2, 3, 4, tzinfo=UTC), date(2030, 1, 2), time(3, 4)],
        "price": Decimal("1.10"),
        "text": "é".encode(),
        "binary": b"\xff",
        "own": 1 + 2j,
    }
