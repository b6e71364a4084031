from tests.support.gateway import gateway
from tests.support.named_redis import server

__all__ = ["gateway", "server"]
