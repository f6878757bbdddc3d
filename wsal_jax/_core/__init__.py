"""What every pure function is built from: typed jit, pytrees, the fit loop and safe selection."""

from wsal_jax._core.loop import Status, iterate
from wsal_jax._core.rows import row_sums, row_weights
from wsal_jax._core.select import argmax, argmin, choose, lane
from wsal_jax._core.tracing import Scalar, jit, pytree, static

__all__ = [
    "Scalar",
    "Status",
    "argmax",
    "argmin",
    "choose",
    "iterate",
    "jit",
    "lane",
    "pytree",
    "row_sums",
    "row_weights",
    "static",
]
