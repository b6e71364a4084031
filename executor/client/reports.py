"""To be written."""

from executor.client.base import Base


class Reports(Base):
    pass
