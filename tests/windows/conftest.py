from tests.support.api import api, api_for, server
from tests.support.clock import clock

__all__ = ["api", "api_for", "clock", "server"]
