"""Switches 100 tenants. A broken cell in the second wave rolls the plan back, and a second run succeeds."""

import json
import sys
from pathlib import Path

from examples.gateway import FIRST_ROUTE, Gateway
from examples.shell import executor, private_client

_STALE = "shop-006"


def main() -> int:
    with private_client(Path(__file__).parent) as client:
        cells = {name: Gateway(client.redis_url) for name in ("east", "west", "north")}
        run = ["run", "plan.yaml", *(f"--var={name}={cell.url}" for name, cell in cells.items())]
        redis = cells["east"].redis
        keys = [f"demo:route:{tenant['id']}" for tenant in client.validate("plan.yaml").tenants]
        redis.mset(dict.fromkeys(keys, json.dumps(FIRST_ROUTE)))
        before = redis.mget(keys)

        def report() -> int:
            same = sum(old == new for old, new in zip(before, redis.mget(keys), strict=True))
            print(f"{same} of {len(keys)} routes are as they began.")
            return same

        print(f"The cell north answers 503, and {_STALE} answers 200 with the old version.")
        cells["north"].down, cells["east"].deaf_to = True, {_STALE}
        if (code := executor(*run)) != 1 or report() != len(keys):
            return code or 1

        print("\nBoth are mended, and the same plan is run again.")
        cells["north"].down, cells["east"].deaf_to = False, set()
        code = executor(*run)
        report()
    print("To undo that too: executor rollback guarded-switch --wait")
    return code


if __name__ == "__main__":
    sys.exit(main())
