from tests.support.api import api, api_for, server, visitor
from tests.support.gates import prometheus, rollout

__all__ = ["api", "api_for", "prometheus", "rollout", "server", "visitor"]
