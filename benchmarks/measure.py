"""Time one contender on one job, in a process of its own.

A fresh process makes the first call truly cold, and keeps one library's memory and threads out of
another's figures.
"""

import multiprocessing
import pkgutil
import statistics
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import psutil

from benchmarks import devices, speed

WARM_SECONDS = 2.0
MAX_WARM_RUNS = 25


@dataclass(frozen=True)
class Measurement:
    """Seconds for the first call, the median of later ones, and the memory that the first added."""

    cold: float
    warm: float
    peak_megabytes: float
    answer: Any
    device: str = "cpu"
    device_megabytes: float | None = None


def all_jobs() -> dict[str, speed.Job]:
    """The jobs of every module in `benchmarks.speed`, by name."""
    modules = [f"{speed.__name__}.{found.name}" for found in pkgutil.iter_modules(speed.__path__)]
    return {job.name: job for module in modules for job in import_module(module).JOBS}


def apart(function: Callable[..., Measurement], *arguments: Any) -> Measurement:
    """Call `function` in a new process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def measure(
    job: str, contender: str, scale: float, data: Path | None, warm_seconds: float = WARM_SECONDS
) -> Measurement:
    """Time one contender on one job."""
    found = all_jobs()[job]
    timed = measure_call(found.contenders[contender](found.inputs(scale, data)), warm_seconds)
    device, megabytes = devices.used_by(contender)
    return replace(timed, device=device, device_megabytes=megabytes)


def measure_call(call: Callable[[], Any], warm_seconds: float = WARM_SECONDS) -> Measurement:
    """Call once cold, then warm for about `warm_seconds`."""
    with _PeakMemory() as memory:
        cold, answer = _timed(call)
    warm = [_timed(call)[0]]
    while sum(warm) < warm_seconds and len(warm) < MAX_WARM_RUNS:
        warm.append(_timed(call)[0])
    return Measurement(cold, statistics.median(warm), memory.added / 1e6, answer)


def _timed(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    answer = call()
    return time.perf_counter() - start, answer


class _PeakMemory:
    """Samples resident memory: the system's own high-water mark would count making the inputs."""

    def __enter__(self) -> "_PeakMemory":
        self.added, self._done = 0, threading.Event()
        self._sampler = threading.Thread(target=self._sample, args=[self._resident()])
        self._sampler.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._sampler.join()

    def _sample(self, before: int) -> None:
        while not self._done.wait(0.005):
            self.added = max(self.added, self._resident() - before)

    @staticmethod
    def _resident() -> int:
        return psutil.Process().memory_info().rss
