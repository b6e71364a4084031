"""Routes that show what a plan's gates have found."""

from executor.api.routing import pooled_router

router = pooled_router(tags=["Plans"])
