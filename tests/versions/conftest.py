from tests.support.api import api, api_for, server, visitor

__all__ = ["api", "api_for", "server", "visitor"]
