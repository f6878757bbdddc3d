"""Give every core a chunk of the work, and keep LAPACK's threads out of XLA's way."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

import jax
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

N_THREADS = min(os.cpu_count() or 1, 8)


def in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], n_threads: int = N_THREADS
) -> Iterator[Result]:
    """`map`, in order, reading only a few items ahead. XLA runs small operations on one core."""
    x64, device = (getattr(jax.config, name) for name in ("jax_enable_x64", "jax_default_device"))
    items = iter(items)
    first = list(itertools.islice(items, 2))
    if len(first) < 2:
        yield from map(function, first)
        return

    def run(item: Item) -> Result:
        with jax.enable_x64(x64), jax.default_device(device):  # a thread inherits neither
            return function(item)

    started: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(n_threads) as threads:
        for item in itertools.chain(first, items):
            started.append(threads.submit(run, item))
            if len(started) > n_threads:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()


def one_blas_thread() -> Any:
    """A context for work that alternates small factorisations with large products.

    After a factorisation OpenBLAS's threads spin for a while, on the cores that XLA then needs.
    """
    return _controller().limit(limits=1, user_api="blas")


@cache
def _controller() -> ThreadpoolController:
    import_module("scipy.linalg")  # loads the LAPACK that JAX calls, for the controller to find
    return ThreadpoolController()
