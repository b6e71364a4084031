"""How long to wait between attempts."""

from collections.abc import Callable

# Takes the number of attempts made so far. Returns the seconds until the next one, or None to give up.
Retry = Callable[[int], float | None]


def fixed(delay: float, *, attempts: int | None = None) -> Retry:
    """Waits `delay` seconds between attempts. Without `attempts`, they go on until the deadline."""
    return exponential(delay, multiplier=1, max_delay=delay, attempts=attempts)


def exponential(
    delay: float, *, multiplier: float = 2, max_delay: float = 30, attempts: int | None = None
) -> Retry:
    """Waits `delay` seconds at first, and `multiplier` times longer each time, up to `max_delay`."""
    if delay <= 0 or multiplier < 1:
        raise ValueError("`delay` must be more than 0, and `multiplier` at least 1")

    def retry(made: int) -> float | None:
        if attempts is not None and made >= attempts:
            return None
        # The exponent's cap avoids overflow.
        return min(delay * multiplier ** min(made - 1, 100), max(delay, max_delay))

    return retry


def publishes_again(attempts: int) -> bool:
    """Tells whether to publish the message again after this many failed attempts.

    The first attempt comes so soon after the message that its failure does not show that a client missed it.
    """
    return attempts > 1
