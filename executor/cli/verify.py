"""`executor verify`."""


def verify() -> None:
    """To be written."""
