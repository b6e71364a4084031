"""Sets quotas."""

import json

import pytest


def quota(**keys):
    return pytest.mark.parametrize("settings", [{"quota": json.dumps(keys)}])
