"""`redis_write`: change a key, a hash's fields, a list, a set or a sorted set, and undo that."""

from executor.steps.redis_write.step import RedisWrite

__all__ = ["RedisWrite"]
