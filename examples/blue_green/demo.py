"""Starts three gateways, and switches 200 tenants from blue to green with `executor run`."""

import sys
from collections import Counter
from pathlib import Path

from examples.gateway import Gateway
from examples.shell import executor, private_client


def main() -> int:
    with private_client(Path(__file__).parent) as client:
        gateways = {name: Gateway(client.redis_url) for name in ("gateway_a", "gateway_b", "gateway_c")}
        tenants = [tenant["id"] for tenant in client.validate("plan.yaml").tenants]

        def report(when: str) -> None:
            for name, gateway in gateways.items():
                units = Counter(gateway.config(tenant)["unit"] for tenant in tenants)
                print(
                    f"{when}, {name} routes", ", ".join(f"{n} tenants to {unit}" for unit, n in units.items())
                )

        report("Before")
        code = executor(
            "run", "plan.yaml", *(f"--var={name}={gateway.url}" for name, gateway in gateways.items())
        )
        report("After")
    print("\nTo see a bad change stopped and undone: make demo-rollback")
    return code


if __name__ == "__main__":
    sys.exit(main())
