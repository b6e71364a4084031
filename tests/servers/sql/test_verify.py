"""Verifying a plan's `sql` steps."""

import pytest

from tests.support.databases import sql
from tests.support.plans import plan, stage


@pytest.mark.parametrize("server", ["postgres", "mariadb"])
def test_a_receipt_alone_is_no_pass_and_a_lost_receipt_or_column_differs(main, client, start_worker):
    start_worker()
    change = stage("add", sql("ALTER TABLE counter ADD COLUMN m int"))
    check = stage(
        "check",
        sql("SELECT m FROM counter", read_only=True, expect={"rowcount": 1}),
        when="{{ tenant.id == 't0' }}",
    )
    plan_id = client.run(plan(change, check, tenants=2)).id
    assert [found.result for found in client.verify(plan_id)] == ["in_sync", "unknown"]

    main.run("ALTER TABLE t0.counter DROP COLUMN m")
    main.run(f"DELETE FROM {'t1.' * main.is_mysql}executor_receipts WHERE tenant = 't1'")
    dropped, restored = client.verify(plan_id)
    assert (dropped.result, restored.result) == ("differs", "differs")
    assert "no receipt" in restored.detail
