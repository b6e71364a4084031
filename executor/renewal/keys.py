"""The ways to name keys, and the commands that keep them alive."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product
from typing import Any

from jinja2 import StrictUndefined, TemplateError
from jinja2.sandbox import SandboxedEnvironment

from executor.renewal.status import Key

BATCH = 500
MOST_KEYS = 1_000_000

# A plain EXPIRE would shorten a longer TTL, and would give a TTL to a key that has none. Its GT option avoids
# both, but Redis 6.2 lacks it.
_EXTEND = """local left = redis.call('PTTL', KEYS[1])
if left >= 0 and left < tonumber(ARGV[1]) then redis.call('PEXPIRE', KEYS[1], ARGV[1]) end
return left"""
_NO_KEY = -2


@dataclass(frozen=True)
class Pattern:
    """The keys that match this glob. They are found with SCAN each time that they are renewed."""

    glob: str


class Template:
    """`Template("lease:{{ unit }}:{{ n }}", unit="blue", n=[1, 2])` names a key for each combination."""

    def __init__(self, text: str, /, **values: object) -> None:
        choices = [
            value if isinstance(value, Iterable) and not isinstance(value, Key) else [value]
            for value in values.values()
        ]
        try:
            template = SandboxedEnvironment(undefined=StrictUndefined).from_string(text)
            self._keys = listed(
                template.render(zip(values, combination, strict=True)) for combination in product(*choices)
            )
        except TemplateError as error:
            raise ValueError(f"the template {text!r}: {error}") from None

    def __iter__(self) -> Iterator[Key]:
        return iter(self._keys)


Keys = Key | Iterable[Key] | Pattern | Callable[[], Iterable[Key]]


def listed(keys: Key | Iterable[Key]) -> tuple[Key, ...]:
    """Returns the keys without repeats. Raises TypeError or ValueError if they cannot be renewed."""
    found = (keys,) if isinstance(keys, Key) else tuple(islice(keys, MOST_KEYS + 1))
    if len(found) > MOST_KEYS:
        raise ValueError(f"a renewal has at most {MOST_KEYS:,} keys")
    if wrong := [key for key in found if not isinstance(key, Key)]:
        raise TypeError(f"a key is text or bytes, not {wrong[0]!r}")
    # This raises for a key that cannot be encoded, which would later fail its whole pipeline.
    "".join(key for key in found if isinstance(key, str)).encode()
    # SCAN may give a key twice.
    return tuple(dict.fromkeys(found))


def find(redis: Any, keys: Keys) -> tuple[Key, ...]:
    if isinstance(keys, Pattern):
        return listed(redis.scan_iter(match=keys.glob, count=1000))
    return listed(keys() if callable(keys) else keys)


def extend(redis: Any, ttls: Sequence[tuple[Key, float]]) -> list[bool | Exception]:
    """Makes each key last at least its seconds. Returns, for each, whether it exists, or the error."""
    answers: list[Any] = []
    try:
        for start in range(0, len(ttls), BATCH):
            with redis.pipeline(transaction=False) as pipe:
                for key, seconds in ttls[start : start + BATCH]:
                    pipe.eval(_EXTEND, 1, key, math.ceil(seconds * 1000))
                answers += pipe.execute(raise_on_error=False)
    except Exception as error:  # The timer must outlive whatever a client raises.
        answers += [error] * (len(ttls) - len(answers))
    return [answer if isinstance(answer, Exception) else answer != _NO_KEY for answer in answers]
