"""Takes figures in interleaved rounds, and prints them as "median (least to most)" beside their targets."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import median
from typing import TypeVar

T = TypeVar("T")
_QUICK_CALLS = 300

# Both are keyed by the figure's label. Figures has the values of one round, and Samples those of all.
Figures = dict[str, float]
Samples = dict[str, list[float]]


def scaled(size: int, scale: float, least: int = 10) -> int:
    return max(round(size * scale), least)


def timed(work: Callable[[], T]) -> tuple[float, T]:
    """Returns the seconds taken and the result. Returning it keeps the cost of freeing it out of the time."""
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def median_millis(*calls: Callable[[], object]) -> list[float]:
    """Makes quick calls in turn, many times, and returns the median time of each."""
    times = [[timed(call)[0] for call in calls] for _ in range(_QUICK_CALLS)]
    return [median(side) * 1000 for side in zip(*times, strict=True)]


def require(condition: object, fault: str) -> None:
    """Raises unless the condition is true. A figure counts only if the work behind it was really done."""
    if not condition:
        raise RuntimeError(fault)


def gather(rounds: Iterable[Figures]) -> Samples:
    samples: Samples = {}
    for figures in rounds:
        for label, value in figures.items():
            samples.setdefault(label, []).append(value)
    return samples


def interleave(rounds: int, sides: Mapping[str, Callable[[], Figures]]) -> dict[str, Samples]:
    """Runs each side once a round. Every other round is reversed, so the machine's drift favours no side."""
    taken: dict[str, list[Figures]] = {side: [] for side in sides}
    for number in range(rounds):
        for side in list(sides)[:: -1 if number % 2 else 1]:
            taken[side].append(sides[side]())
    return {side: gather(figures) for side, figures in taken.items()}


def ratios(these: Sequence[float], those: Sequence[float]) -> list[float]:
    """Returns the ratio of the two sides in each round."""
    return [this / that for this, that in zip(these, those, strict=True)]


def table(title: str, sides: Mapping[str, Samples], targets: Mapping[str, str] | None = None) -> None:
    print(title)
    if len(sides) > 1:
        _line("", sides)
    for label in dict.fromkeys(label for samples in sides.values() for label in samples):
        row(
            label,
            *(samples.get(label, ()) for samples in sides.values()),
            target=(targets or {}).get(label, ""),
        )


def row(label: str, *sides: Sequence[float], target: str = "") -> None:
    _line(label, [*map(_spread, sides), target and f"target: {target}"])


def _line(label: str, cells: Iterable[str]) -> None:
    print(f"  {label:<46} {' '.join(f'{cell:<26}' for cell in cells)}".rstrip(), flush=True)


def _spread(values: Sequence[float]) -> str:
    if not values:
        return "-"
    largest = max(map(abs, values))
    digits = 0 if largest >= 100 else 1 if largest >= 10 else 2
    middle, least, most = (f"{pick(values):,.{digits}f}" for pick in (median, min, max))
    return f"{middle} ({least} to {most})" if len(values) > 1 else middle
