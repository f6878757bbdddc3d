"""The columns that a classifier sees: scaled features, another model's logits, kernel features."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from wsal_jax import blr
from wsal_jax._core import pytree, static
from wsal_jax._core.matrices import Blocks, Matrix, SparseRows, spread_rows
from wsal_jax.joint.model import PerRow
from wsal_jax.joint.scaling import ColumnScaling

BASES = ("auto", "linear", "matern", "rbf")
MAX_KERNEL_INPUTS = 64
"""Beyond this width a flat boundary has freedom enough for the answers that a person gives."""
MAX_KERNEL_ENTRIES = 1 << 25


@pytree
class ColumnMap:
    """Maps features to blocks of columns. Votes train the first block, and answers all of them.

    A flexible model would learn the rules by heart, faults and all. So under `basis="auto"` the
    kernel features are a block of their own.

    Attributes:
        kernel: Maps scaled rows to Nystrom features, or None.
        votes_train_kernel: Whether those are in the first block.
        dtype: The precision of the columns, if not that of the features.
    """

    scaling: ColumnScaling
    kernel: Any
    votes_train_kernel: bool = static(default=False)
    dtype: str | None = static(default=None)

    def __call__(
        self, features: Matrix, logits: Float[Array, "rows classes"] | None = None
    ) -> Blocks:
        scaled = self.scaling(features, self.dtype or self.scaling.factor.dtype)
        curved: Any = None if self.kernel is None else self.kernel(scaled)
        if self.votes_train_kernel:
            # Kernel features have a square norm of about 1, and scaled rows one of their width.
            scaled = scaled / _root_width(self.scaling).astype(scaled.dtype)
            scaled, curved = jnp.concatenate([scaled, 2 * curved], axis=1), None
        return Blocks(tuple(part for part in (scaled, logits, curved) if part is not None))


def fit_columns(
    key: PRNGKeyArray,
    pool: Matrix,
    weights: PerRow,
    scaling: ColumnScaling,
    basis: str,
    n_landmarks: int,
    dtype: str | None,
) -> ColumnMap:
    """The map for a pool. The kernel's length scale is the usual distance of a row from the centre.

    A huge pool gets fewer landmarks, down to 16, which bounds its memory.
    """
    if not isinstance(basis, str) or basis not in BASES:
        raise ValueError(
            f"for classification, basis must be one of {', '.join(map(repr, BASES))} "
            f"or, in a class, a function of the features; not {basis!r}."
        )
    is_sparse, is_auto = isinstance(pool, SparseRows), basis == "auto"
    if basis == "linear" or (is_auto and (is_sparse or pool.shape[1] > MAX_KERNEL_INPUTS)):
        return ColumnMap(scaling, None, False, dtype)
    if is_sparse:
        raise ValueError(
            f"basis={basis!r} needs dense features. Leave basis out, or reduce them first "
            "with sklearn.decomposition.TruncatedSVD."
        )
    count = min(n_landmarks, max(MAX_KERNEL_ENTRIES >> (len(pool) - 1).bit_length(), 16))
    rows = spread_rows(weights, count, jax.random.uniform(key, (), jnp.float32))
    landmarks = scaling(pool[rows], dtype or pool.dtype)
    length_scale = _root_width(scaling).astype(landmarks.dtype)
    kernel = blr.Kernel("matern" if is_auto else basis, length_scale=length_scale, trend=False)
    unscaled = blr.Scaling(jnp.zeros_like(landmarks[0]), jnp.ones_like(landmarks[0]))
    used = (weights[rows] > 0).astype(landmarks.dtype)
    kernel_map = kernel.adapt(blr.Prior(), unscaled, landmarks, used, used)
    return ColumnMap(scaling, kernel_map, not is_auto, dtype)


def _root_width(scaling: ColumnScaling) -> Float[Array, ""]:
    return jnp.sqrt(jnp.maximum(jnp.sum(scaling.factor > 0), 1))
