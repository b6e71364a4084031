"""Rolls a change out to the staff, then to 20% of the tenants, and after an approval to the rest."""

import sys
from pathlib import Path

from examples.gateway import Gateway
from examples.shell import executor, private_client

_NEEDS_A_PERSON = 5


def main() -> int:
    with private_client(Path(__file__).parent) as client:
        gateway = Gateway(client.redis_url)
        tenants = [tenant["id"] for tenant in client.validate("plan.yaml").tenants]

        def report() -> None:
            switched = sum(gateway.config(tenant)["version"] == "43" for tenant in tenants)
            print(f"{switched} of {len(tenants)} have it.")

        if (code := executor("run", "plan.yaml", f"--var=gateway={gateway.url}")) != _NEEDS_A_PERSON:
            return code or 1
        report()
        code = executor("approve", "progressive", "--wave=everyone", "--reason=the graphs are flat", "--wait")
        report()
    return code


if __name__ == "__main__":
    sys.exit(main())
