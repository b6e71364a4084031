"""Detects DBOS, which `make setup` does not install."""

import os
from importlib.util import find_spec


def has_dbos() -> bool:
    """Returns whether DBOS can run. If it cannot, prints how to install it."""
    if not find_spec("dbos"):
        print("DBOS is skipped. To install it:")
        print("  .venv/bin/pip install -c requirements.txt -e '.[dbos]'")
        return False
    # These variables could connect DBOS to its vendor's cloud.
    for name in [name for name in os.environ if name.startswith("DBOS_")]:
        del os.environ[name]
    return True
