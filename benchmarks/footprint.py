"""Measures a worker's memory as the sum of its processes' PSS, which counts a shared page only once."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psutil

from benchmarks.figures import Figures, require
from benchmarks.processes import family

PEAK = "peak memory of all processes (PSS), MB"
# A sample walks each process's page tables, so frequent ones would take CPU from the worker.
_SAMPLE_SECONDS = 0.5


def megabytes(worker: psutil.Process) -> float:
    total = 0
    for process in family(worker):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 1e6


@contextmanager
def peak_memory(worker: psutil.Process) -> Iterator[Figures]:
    """Yields a figure that is filled in when the block ends."""
    ended = threading.Event()

    def sample() -> float:
        peak = megabytes(worker)
        while not ended.wait(_SAMPLE_SECONDS):
            peak = max(peak, megabytes(worker))
        return peak

    figures: Figures = {}
    with ThreadPoolExecutor(1) as thread:
        sampling = thread.submit(sample)
        try:
            yield figures
        finally:
            ended.set()
    figures[PEAK] = sampling.result()
    require(figures[PEAK], "no memory was measured")
