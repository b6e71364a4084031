"""Rolls out two releases that pass every health check. A gate stops the bad one in its canary."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import indent

from examples.guarded.shop import FIRST_RELEASE, Shop, save_tenants, tenants_at_night
from examples.prometheus import prometheus
from examples.shell import executor, private_client

_TENANTS = 60


def main() -> int:
    zones = tenants_at_night(_TENANTS)
    with (
        private_client(Path(__file__).parent) as client,
        Shop(client.redis_url, list(zones)) as shop,
        prometheus([shop.url]) as metrics,
        TemporaryDirectory() as folder,
    ):
        tenants = Path(folder, "tenants.csv")
        save_tenants(zones, tenants)
        os.environ["EXECUTOR_NOTIFICATIONS__CHAT__URL"] = shop.url.replace("http", "json") + "/chat"
        run = ["run", "plan.yaml", f"--tenants={tenants}", f"--var=shop={shop.url}"]
        run.append(f"--var=prometheus={metrics.url}")

        def report() -> None:
            print(*(f"{count} tenants run {release}." for release, count in shop.releases().items()))
            print("The hooks called", ", ".join(call.path for call in shop.calls if call.path != "/chat"))
            print("The chat channel was told:", indent("\n".join(shop.messages()), "    "), sep="\n")
            shop.calls.clear()

        print(f"{_TENANTS} tenants are in {', '.join(sorted(set(zones.values())))}, where it is night.")
        print("The release slow-cart passes every health check, but makes 31% of requests fail.")
        code, releases = executor(*run), shop.releases()
        report()
        if code != 1 or releases != {FIRST_RELEASE: _TENANTS}:
            return code or 1

        print("\nThe release new-cart is harmless.")
        code = executor(*run, "--var=release=new-cart")
        report()
    return code


if __name__ == "__main__":
    sys.exit(main())
