"""Provides a mark that runs a test with the given `quota` setting."""

import json

import pytest


def quota(**keys):
    return pytest.mark.parametrize("settings", [{"quota": json.dumps(keys)}])
