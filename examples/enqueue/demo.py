"""Asks a service twice for the same change, and shows that it enqueues one plan."""

import sys
from pathlib import Path
from secrets import token_hex

import urllib3

from examples.enqueue.service import FlagService
from examples.shell import executor, private_client


def main() -> int:
    with private_client(Path(__file__).parent) as client, FlagService(client) as service:
        change, headers = {"flag": "search", "tenants": ["acme", "globex"]}, {"Idempotency-Key": token_hex(8)}
        for _ in range(2):
            accepted = urllib3.request("POST", f"{service.url}/flags", json=change, headers=headers)
            print("POST /flags:", accepted.status, accepted.json())
        code = executor("wait", accepted.json()["id"])
        print("GET:", urllib3.request("GET", service.url + accepted.headers["Location"]).json())
    return code


if __name__ == "__main__":
    sys.exit(main())
