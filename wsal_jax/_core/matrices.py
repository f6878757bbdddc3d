"""Matrices that are not one dense array. Each has `shape`, `len`, `@` and rows by `[positions]`."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from wsal_jax._core.blocks import map_blocks
from wsal_jax._core.compat import matmul
from wsal_jax._core.records import pytree, static

type Matrix = Any
"""A (rows, columns) array, `SparseRows` or `Blocks`."""

_BLOCK_ENTRIES = 1 << 19
_BLOCK_ROWS = 64
_LONGEST = 256


@pytree
class SparseRows:
    """A sparse matrix whose rows can be gathered under `jit`. Make one with `from_scipy`.

    Attributes:
        values: The entries, sorted by row, and then zeros.
        starts: Where each row's entries begin, and where the last row's end.
        room: A bound on the mean length of the 256 longest rows, which sizes a gather.
    """

    values: Float[Array, " entries"]
    rows: Int[Array, " entries"]
    columns: Int[Array, " entries"]
    starts: Int[Array, " bounds"]
    width: int = static()
    room: int = static()

    @staticmethod
    def from_scipy(matrix: Any, n_entries: int | None = None) -> "SparseRows":
        """The rows of a SciPy sparse matrix, with entries of zero added up to `n_entries`."""
        matrix = matrix.tocsr()
        lengths = np.diff(matrix.indptr)
        rows = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
        parts = matrix.data, rows, matrix.indices.astype(np.int32)
        values, rows, columns = (np.pad(x, (0, (n_entries or len(x) or 1) - len(x))) for x in parts)
        room = 1 << int(np.sort(lengths)[-_LONGEST:].sum() // _LONGEST).bit_length()
        starts: Any = matrix.indptr.astype(np.int32)
        return SparseRows(values, rows, columns, starts, matrix.shape[1], room)  # type: ignore[arg-type]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    @property
    def dtype(self) -> Any:
        return self.values.dtype

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, positions: Int[Array, " taken"]) -> "SparseRows":
        """Some rows, each at most twice. A position of -1 gives an empty row."""
        old, positions = jnp.asarray(self.starts), jnp.asarray(positions)
        lengths = jnp.where(positions >= 0, old[positions + 1] - old[positions], 0)
        starts = jnp.pad(jnp.cumsum(lengths, dtype=jnp.int32), (1, 0))
        size = min(max(len(positions), 2 * _LONGEST) * self.room, 2 * len(self.values))
        places = jnp.arange(size, dtype=jnp.int32)
        rows = jnp.searchsorted(starts[1:-1], places, side="right")
        entries = old[positions[rows]] + places - starts[rows]
        values = jnp.where(places < starts[-1], jnp.asarray(self.values)[entries], 0)
        values = jnp.where(starts[-1] <= size, values, jnp.nan)
        columns = jnp.asarray(self.columns)[entries]
        return replace(self, values=values, rows=rows, columns=columns, starts=starts)

    def __matmul__(self, weights: Float[Array, "width n"]) -> Float[Array, "rows n"]:
        """A block of entries at a time, since each needs a row of `weights`."""

        def add(sums: Array, block: tuple[Array, Array, Array]) -> tuple[Array, None]:
            values, rows, columns = block
            return sums.at[rows].add(values[:, None] * jnp.asarray(weights)[columns]), None

        entries = self.values, self.rows, self.columns
        zeros = jnp.zeros((len(self), weights.shape[1]), weights.dtype)
        if len(self.values) <= 4 * _BLOCK_ENTRIES:
            return add(zeros, entries)[0]
        spare = -len(self.values) % _BLOCK_ENTRIES
        blocks = jax.tree.map(lambda x: jnp.pad(x, (0, spare)).reshape(-1, _BLOCK_ENTRIES), entries)
        return jax.lax.scan(add, zeros, blocks)[0]

    def column_sums(self, by_entry: Float[Array, " entries"]) -> Float[Array, " width"]:
        """For each column, the sum of a number given for each entry."""
        return jax.ops.segment_sum(by_entry, self.columns, self.width)


@pytree
class Blocks:
    """Matrices side by side, without a copy that joins them."""

    parts: tuple[Matrix, ...]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), sum(part.shape[1] for part in self.parts)

    @property
    def dtype(self) -> Any:
        return self.parts[0].dtype

    def __len__(self) -> int:
        return len(self.parts[0])

    def __getitem__(self, positions: Int[Array, " taken"]) -> "Blocks":
        return Blocks(tuple(part[positions] for part in self.parts))

    def __matmul__(self, weights: Float[Array, "width n"]) -> Float[Array, "rows n"]:
        first, *rest = map(times, self.parts, self.split(weights), strict=True)
        return sum(rest, first)

    def split(self, by_column: Array) -> list[Array]:
        """An array with an entry for each column, as one for each part."""
        return jnp.split(by_column, np.cumsum([part.shape[1] for part in self.parts])[:-1])


def times(matrix: Matrix, weights: Float[Array, "width n"]) -> Float[Array, "rows n"]:
    """`matrix @ weights`, for a product that will also be transposed."""
    return matrix @ weights if isinstance(matrix, SparseRows | Blocks) else matmul(matrix, weights)


def moments(
    matrix: Matrix, shares: Float[Array, " rows"]
) -> tuple[Float[Array, " width"], Float[Array, ""]]:
    """The mean row and the mean square distance from it, under row weights that sum to 1."""
    if isinstance(matrix, SparseRows):
        weighted = shares[matrix.rows] * matrix.values
        center = matrix.column_sums(weighted)
        return center, weighted @ matrix.values - center @ center
    center = shares @ matrix
    distances = map_blocks(lambda rows: jnp.sum((rows - center[None]) ** 2, axis=1), matrix)
    return center, shares @ distances


def gram(
    matrix: Matrix, center: Float[Array, " width"], scale: Float[Array, " width"]
) -> Float[Array, "rows rows"]:
    """The inner products among the rows of `(matrix - center) * scale`."""
    if isinstance(matrix, Blocks):
        first, *rest = map(
            gram, matrix.parts, matrix.split(center), matrix.split(scale), strict=True
        )
        return sum(rest, first)
    if not isinstance(matrix, SparseRows):
        scaled = (matrix - center[None]) * scale[None]
        return scaled @ scaled.T

    def products(first: Array) -> Array:
        dense = jnp.zeros((matrix.width, _BLOCK_ROWS), matrix.dtype)
        block = dense.at[matrix.columns, matrix.rows - first]
        dense = block.add(matrix.values, mode="drop", wrap_negative_indices=False)
        scaled = (dense - center[:, None]) * scale[:, None] ** 2
        return (matrix @ scaled - (center @ scaled)[None]).T

    firsts = jnp.arange(0, len(matrix), _BLOCK_ROWS, dtype=jnp.int32)
    return jax.lax.map(products, firsts).reshape(-1, len(matrix))[: len(matrix)]


def spread_rows(
    weights: Float[Array, " rows"], size: int, offset: Any = 0.5
) -> Int[Array, " size"]:
    """A stratified sample: one of each `size`-th part of the rows up to the last that has weight.

    Places within the parts follow the golden-ratio sequence, which no period of the rows matches.
    """
    n_rows = jnp.max(jnp.arange(1, len(weights) + 1), where=weights > 0, initial=1)
    steps = np.arange(size, dtype=np.float32)
    jitter = (jnp.asarray(offset, jnp.float32) + steps * np.float32(0.618034) % 1) % 1
    places = (steps + jitter) * (n_rows.astype(jnp.float32) / size)
    return jnp.minimum(places.astype(jnp.int32), n_rows - 1).astype(jnp.int32)
