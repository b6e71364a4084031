"""To be written."""

from executor.client.base import Base


class FleetVersions(Base):
    pass
