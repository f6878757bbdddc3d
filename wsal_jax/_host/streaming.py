"""Run pure functions in float64 over any number of NumPy rows, in padded chunks."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, cast

import jax
import numpy as np

from wsal_jax._host.execution import chunk_rows, host_call, in_threads, one_blas_thread
from wsal_jax._host.padding import bucket, pad_rows
from wsal_jax._host.progress import progress

Chunk = Callable[[], list[np.ndarray]]
"""Reads a chunk of each array, in the thread that will use it."""

MIN_ROWS = 128


def in_float64[Function: Callable[..., Any]](function: Function) -> Function:
    """`host_call` with 64-bit types enabled, and with NumPy arrays in its result."""

    def call(*args: Any, **kwargs: Any) -> Any:
        with jax.enable_x64(True), one_blas_thread():
            return jax.tree.map(np.asarray, host_call(function)(*args, **kwargs))

    return cast(Function, call)


def map_rows(function: Callable[..., Any], fixed: Any, rows: np.ndarray, width: int) -> Any:
    """`function(fixed, rows)`, a pytree of arrays with an entry for each row.

    `width` is how many numbers the function works on for each row.
    """
    filled: list[np.ndarray] = []
    start = 0
    with jax.enable_x64(True):
        for made in map_chunks(function, (fixed,), (rows,), cached_rows(width), "predicting"):
            parts, structure = jax.tree.flatten(made)
            filled = filled or [np.empty((len(rows), *p.shape[1:]), p.dtype) for p in parts]
            for whole, part in zip(filled, parts, strict=True):
                whole[start : start + len(part)] = part[: len(rows) - start]
            start += len(parts[0])
    return jax.tree.unflatten(structure, filled)


def map_chunks(
    function: Callable[..., Any], fixed: tuple, arrays: Sequence[np.ndarray], size: int, task: str
) -> Iterator[Any]:
    """`function(*fixed, *chunk)` for each chunk, in order and in threads. Enable x64 around it."""

    def run(chunk: Chunk) -> Any:
        return jax.tree.map(np.asarray, host_call(function)(*fixed, *chunk()))

    return in_threads(run, _chunks(arrays, size, task))


def fold_chunks[Total](
    step: Callable[..., Total], fixed: tuple, arrays: Sequence[np.ndarray], size: int, total: Total
) -> Total:
    """Repeat `total = step(*fixed, *chunk, total)`. Waiting for each keeps two chunks in memory."""
    call = host_call(step, optimize=len(arrays[0]) > size)
    with jax.enable_x64(True), one_blas_thread():
        for chunk in _chunks(arrays, size, "fitting"):
            before, total = total, call(*fixed, *chunk(), total)
            jax.block_until_ready(before)
        return jax.tree.map(np.asarray, total)


def cached_rows(width: int) -> int:
    """The rows in a chunk of `width` columns: no fewer than those, so that products are fast."""
    return max(chunk_rows(8 * width), bucket(width))


def padded(array: np.ndarray, size: int) -> np.ndarray:
    """In float64, with rows of zeros up to `size`."""
    return pad_rows(np.asarray(array, np.float64), size)


def _chunks(arrays: Sequence[np.ndarray], max_rows: int, task: str) -> Iterator[Chunk]:
    """At least one chunk, and all of one size, so that they compile once."""
    n_rows = len(arrays[0])
    size = min(bucket(n_rows, MIN_ROWS), max_rows)

    def read(start: int) -> list[np.ndarray]:
        return [padded(array[start : start + size], size) for array in arrays]

    starts = range(0, max(n_rows, 1), size)
    return (partial(read, start) for start in (progress(starts, task) if starts[1:] else starts))
