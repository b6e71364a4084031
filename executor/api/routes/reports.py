"""To be written."""

from executor.api.routing import pooled_router

router = pooled_router(tags=["Plans"])
