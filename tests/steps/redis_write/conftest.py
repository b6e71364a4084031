from tests.support.acl import other
from tests.support.named_redis import server

__all__ = ["other", "server"]
