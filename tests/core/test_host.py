import itertools
import time

import jax
import numpy as np
import pytest

from wsal_jax._host.execution import in_threads
from wsal_jax._host.padding import pad_rows, stack_rows


def test_threads_keep_the_order_and_the_precision(x64):
    def late_if_even(number):
        time.sleep(0.01 * (number % 2 == 0))
        return jax.numpy.asarray(float(number))

    results = list(in_threads(late_if_even, range(7), 3))
    assert results == list(range(7))
    assert {result.dtype for result in results} == {np.dtype("float64")}


def test_threads_read_only_a_few_items_ahead_and_pass_errors_on():
    items = itertools.count(-3)
    with pytest.raises(ZeroDivisionError):
        list(in_threads(lambda number: 1 / number, items, 2))
    assert next(items) == 3


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="only a CPU shares the host's memory")
def test_jax_uses_large_padded_rows_in_place():
    padded = pad_rows(np.ones((100_000, 3), np.float32), 131_072)
    assert jax.device_put(padded).unsafe_buffer_pointer() == padded.ctypes.data
    assert padded.sum() == 300_000


def test_stacked_rows_lose_their_own_padding_and_gain_zeros():
    blocks = np.arange(1, 7).reshape(3, 2)
    assert stack_rows(iter(blocks), 5, 7).tolist() == [1, 2, 3, 4, 5, 0, 0]
