"""Defines a user's own Celery app, from the JSON in SHOP. Its tasks leave their traces in files."""

import json
import os
import time
from datetime import date
from decimal import Decimal
from pathlib import Path

from celery import Celery

given = json.loads(os.environ["SHOP"])
app = Celery("shop", broker=given["broker"], backend=given.get("backend"))
app.conf.update(given["config"])


def note(request, tenant):
    seen = {"tenant": tenant, "id": request.id, "key": request.idempotency_key}
    with Path("runs").open("a") as runs:
        print(json.dumps({**seen, "payload": request.get("payload")}), file=runs)


@app.task(name="shop.reindex", bind=True)
def reindex(self, tenant):
    note(self.request, tenant)
    return {"tenant": tenant, "price": Decimal("1.10"), "day": date(2030, 1, 2)}


@app.task(name="shop.jam")
def jam(tenant):
    raise ValueError(f"{tenant} is jammed")


@app.task(name="shop.hold", bind=True)
def hold(self, tenant):
    """Runs until the file `go` exists."""
    note(self.request, tenant)
    while not Path("go").exists():
        time.sleep(0.02)
