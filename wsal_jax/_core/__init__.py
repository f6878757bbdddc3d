"""What every pure function is built from: typed jit, pytrees, the fit loop and safe selection."""

from wsal_jax._core.loop import Status, iterate
from wsal_jax._core.records import pytree, static
from wsal_jax._core.rows import row_weights
from wsal_jax._core.select import argmax, argmin, choose, lane
from wsal_jax._core.tracing import Scalar, full_precision, jit

__all__ = [
    "Scalar",
    "Status",
    "argmax",
    "argmin",
    "choose",
    "full_precision",
    "iterate",
    "jit",
    "lane",
    "pytree",
    "row_weights",
    "static",
]
