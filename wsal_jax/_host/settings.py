"""Read the settings that several estimators share."""

from numbers import Integral
from typing import Any

import jax
import numpy as np


def read_seed(random_state: Any) -> int:
    """The seed as given, or a fresh one for None."""
    if random_state is None:
        return int(np.random.default_rng().integers(2**31))
    if not isinstance(random_state, Integral) or not 0 <= int(random_state) < 2**32:
        raise ValueError(
            f"random_state must be None or an integer from 0 to 2**32 - 1, not {random_state!r}."
        )
    return int(random_state)


def key_of(seed: int) -> jax.Array:
    """`jax.random.key(seed)`, which would compile a program of its own."""
    return jax.random.wrap_key_data(
        jax.device_put(np.array([0, seed], np.uint32)), impl="threefry2x32"
    )


def read_weights(sample_weight: Any, n_rows: int, most: float = np.inf) -> np.ndarray:
    """A finite weight from 0 to `most` for each row. One number serves all rows."""
    from wsal_jax._host.features import as_numbers  # its imports would slow a first label model

    weights = as_numbers(1.0 if sample_weight is None else sample_weight, "weights")
    if weights.shape not in ((), (n_rows,)):
        raise ValueError(
            f"sample_weight has shape {weights.shape}. Pass one for each of {n_rows:,} rows."
        )
    is_valid = np.isfinite(weights) & (weights >= 0) & (weights <= most)
    for row in np.flatnonzero(~is_valid)[:1]:
        allowed = "up" if most == np.inf else f"to {most:g}"
        raise ValueError(
            f"row {row} of sample_weight is {weights.flat[row]}. Pass a number from 0 {allowed}."
        )
    return np.broadcast_to(weights, (n_rows,))


def read_positive(values: Any, n_rows: int, name: str, missing: bool = False) -> np.ndarray:
    """A finite number above 0 for each row, or NaN if it may be `missing`. One serves all rows."""
    from wsal_jax._host.features import as_numbers

    if isinstance(values, str):
        raise ValueError(f"{name} is the text {values!r}. Pass the numbers, such as a column.")
    numbers = as_numbers(values, name)
    if numbers.shape not in ((), (n_rows,)):
        raise ValueError(f"{name} has shape {numbers.shape}. Pass one for each of {n_rows:,} rows.")
    is_valid = ((numbers > 0) & (numbers < np.inf)) | (missing & np.isnan(numbers))
    if not is_valid.all():
        row = np.argmin(is_valid)
        raise ValueError(f"entry {row} of {name} is {numbers.flat[row]}. Pass a number above 0.")
    return np.full(n_rows, numbers)
