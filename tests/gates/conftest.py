from tests.support.api import api, api_for, server
from tests.support.gates import prometheus, rollout
from tests.support.plan_files import problems, read

__all__ = ["api", "api_for", "problems", "prometheus", "read", "rollout", "server"]
