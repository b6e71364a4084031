"""How long to wait between attempts."""

from collections.abc import Callable

# Given the attempts made so far, the seconds until the next one, or None to give up.
Retry = Callable[[int], float | None]


def fixed(delay: float, *, attempts: int | None = None) -> Retry:
    """With no `attempts`, it goes on until the deadline."""
    return exponential(delay, multiplier=1, max_delay=delay, attempts=attempts)


def exponential(
    delay: float, *, multiplier: float = 2, max_delay: float = 30, attempts: int | None = None
) -> Retry:
    if delay <= 0 or multiplier < 1:
        raise ValueError("`delay` must be more than 0, and `multiplier` at least 1")

    def retry(made: int) -> float | None:
        if attempts is not None and made >= attempts:
            return None
        # The exponent's cap avoids overflow.
        return min(delay * multiplier ** min(made - 1, 100), max(delay, max_delay))

    return retry


def publishes_again(attempts: int) -> bool:
    """After a failed attempt. The first comes too soon after the message to show that a client missed it."""
    return attempts > 1
