"""The settings of a user's own Celery app."""

from executor.domain.model import DeferredModel


class CeleryAppSettings(DeferredModel):
    broker: str
