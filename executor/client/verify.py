"""To be written."""

from executor.client.base import Base


class Verifying(Base):
    pass
