"""Decides which of two versions of a name is the newer."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

_NUMBERS = re.compile(r"[vV]?([0-9]+(?:[._-][0-9]+)*)")


@dataclass(frozen=True)
class VersionOrder:
    """Numbers such as `41` and `v1.10` compare as numbers. Others compare by their latest rollouts."""

    # For each version, the serial number of the plan that last rolled it out.
    rollouts: Mapping[str, float]

    def is_newer(self, version: str, than: str) -> bool:
        """A version that has not been rolled out yet is the newest."""
        if (numbers := _numbers(version)) and (others := _numbers(than)):
            return numbers > others
        return self._rollout(version) > self._rollout(than)

    def newest_first(self, versions: Iterable[str]) -> list[str]:
        found = sorted(versions, key=lambda version: (_numbers(version), version), reverse=True)
        return found if all(map(_numbers, found)) else sorted(found, key=self._rollout, reverse=True)

    def _rollout(self, version: str) -> float:
        return self.rollouts.get(version, float("inf"))


def _numbers(version: str) -> list[int]:
    found = _NUMBERS.fullmatch(version)
    return [int(part) for part in re.split("[._-]", found[1])] if found else []
