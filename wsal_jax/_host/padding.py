"""Round sizes up to a few fixed ones, so that a new row count seldom recompiles."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

_ALIGNMENT = 64
_WORTH_SHARING = 1 << 16  # bytes


def bucket(size: int, smallest: int = 64) -> int:
    """The padded size: a power of two up to 4096, then one of four steps in each doubling."""
    power = 1 << (max(size, smallest) - 1).bit_length()
    step = power if power <= 4096 else power // 8
    return -(-max(size, 1) // step) * step


def pad_rows(array: np.ndarray, size: int, fill: float = 0) -> Any:
    """`array` with rows of `fill` appended until it has `size` rows."""
    if len(array) == size:
        return array
    padded = shareable((size, *array.shape[1:]), array.dtype)
    padded[: len(array)] = array
    padded[len(array) :] = fill
    return padded


def stack_rows(blocks: Iterable[np.ndarray], n_rows: int, size: int) -> np.ndarray:
    """The first `n_rows` of one or more blocks, read in turn, and zeros up to `size`."""
    stacked, start = None, 0
    for block in blocks:
        block = block[: n_rows - start]
        stacked = shareable((size, *block.shape[1:]), block.dtype) if stacked is None else stacked
        stacked[start : start + len(block)] = block
        start += len(block)
    assert stacked is not None
    stacked[start:] = 0
    return stacked


def shareable(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An empty array, aligned so that JAX on a CPU uses it in place. Fill it before that."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < _WORTH_SHARING:
        return np.empty(shape, dtype)
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _ALIGNMENT)
