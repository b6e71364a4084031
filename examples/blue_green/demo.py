"""Starts three gateways, and switches 200 tenants from blue to green with `executor run`."""

import os
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from examples.blue_green.gateway import Gateway
from executor import Client


def main() -> int:
    # Always the private Redis: a demo has no business on a configured one.
    os.environ.pop("EXECUTOR_REDIS_URL", None)
    os.chdir(Path(__file__).parent)
    with TemporaryDirectory() as spare:
        with Client() as client:
            # It may be an interrupted demo, which still holds some of the tenants.
            if not all(plan.status.ended for plan in client.plans()):
                print("The private Redis has an unfinished plan, so this run uses a temporary one.\n")
                os.environ["EXECUTOR_HOME"] = spare
        return switch()


def switch() -> int:
    with Client() as client:
        gateways = {name: Gateway(client.redis_url) for name in ("gateway_a", "gateway_b", "gateway_c")}
        tenants = [tenant["id"] for tenant in client.validate("plan.yaml").tenants]

        def report(when: str) -> None:
            for name, gateway in gateways.items():
                units = Counter(gateway.config(tenant)["unit"] for tenant in tenants)
                print(
                    f"{when}, {name} routes", ", ".join(f"{n} tenants to {unit}" for unit, n in units.items())
                )

        report("Before")
        command = [
            "executor",
            "run",
            "plan.yaml",
            *(f"--var={name}={it.url}" for name, it in gateways.items()),
        ]
        print("\n$", *command, flush=True)
        # Ctrl-C is for `executor run`, which needs the gateways until its running stages have ended.
        signal.signal(signal.SIGINT, lambda *_: None)
        code = subprocess.call([sys.executable, "-m", *command])
        print()
        report("After")
    return code


if __name__ == "__main__":
    sys.exit(main())
