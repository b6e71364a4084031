"""Decides which of two versions of a name is the newer, and names the tenants that are behind one."""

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


@dataclass(frozen=True)
class Behind:
    # The tenants that are not current at a version.
    tenants: list[str]
    # Those of them that have a newer version, whole or in part.
    ahead: list[str]
    # Those of the others that a person has rolled back from this version.
    rolled_back: list[str]

    @property
    def for_schedule(self) -> list[str]:
        """A schedule takes no tenant back, and does not redo what a person has undone."""
        spared = {*self.ahead, *self.rolled_back}
        return [tenant for tenant in self.tenants if tenant not in spared]


def _numbers(version: str) -> list[int]:
    found = _NUMBERS.fullmatch(version)
    return [int(part) for part in re.split("[._-]", found[1])] if found else []
