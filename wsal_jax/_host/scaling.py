"""Put the columns of a table on one footing, so that no model depends on their units."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from wsal_jax._host.padding import shareable

_BLOCK_ENTRIES = 1 << 20
_FEWEST_SAMPLED_ROWS = 8192
_OUTLIER, _FAR_OUTLIER = 5.0, 20.0
_TAIL_SHARE = 0.01
_FEWEST_COMPONENTS = 8
_COMPONENT_RANGE = 20.0
_SPARSE_RANGE = 4.0


@dataclass(frozen=True)
class ColumnScaling:
    """Maps a row to `clip((row - centre) * factor, -limit, limit)`, in float32.

    Dense columns are standardised and clipped. Principal components, known by their falling
    spreads, keep their relative sizes, which say how much each matters. Sparse columns stay sparse
    and keep their sizes too, as TF-IDF weights should, unless one is far out of line.
    """

    centre: np.ndarray
    factor: np.ndarray
    limit: float
    sparse: bool

    @staticmethod
    def of(features: Any) -> "ColumnScaling":
        """The scaling that suits these rows: an array or a CSR matrix."""
        return _of_sparse(features) if scipy.sparse.issparse(features) else _of_dense(features)

    def __call__(self, features: Any) -> Any:
        if self.sparse:
            return self._sparse_rows(scipy.sparse.csr_array(features))
        scaled = shareable(features.shape, np.float32)
        step = max(_BLOCK_ENTRIES // features.shape[1], 1)
        for start in range(0, len(scaled), step):
            block = features[start : start + step]
            block = (block.toarray() if scipy.sparse.issparse(block) else block) - self.centre
            block *= self.factor
            np.clip(block, -self.limit, self.limit, out=scaled[start : start + step])
        return scaled

    def _sparse_rows(self, features: Any) -> Any:
        ones = scipy.sparse.csr_array(np.ones((features.shape[0], 1)))
        centred = features - ones @ scipy.sparse.csr_array(self.centre[None])
        centred.data = np.clip(centred.data * self.factor[centred.indices], -self.limit, self.limit)
        return centred.astype(np.float32)


def _of_dense(features: np.ndarray) -> ColumnScaling:
    centre, spread = _location_and_spread(features)
    if _are_components(spread):
        relative = spread / spread.max()
        largest = np.mean(relative**2) ** -0.5
        factor = (spread > 0) * largest / spread.max()
        return ColumnScaling(centre, factor, _FAR_OUTLIER * float(largest), sparse=False)
    return ColumnScaling(centre, _inverse(spread), _OUTLIER, sparse=False)


def _of_sparse(features: Any) -> ColumnScaling:
    """Mostly filled columns, such as numbers beside one-hot codes, are standardised."""
    (n_rows, width), stored = features.shape, features.data != 0
    columns, logs = features.indices[stored], np.log(np.abs(features.data[stored]))
    counts = np.bincount(columns, minlength=width)
    sizes = (counts > 0) * np.exp(np.bincount(columns, logs, width) * _inverse(counts))
    filled = counts > n_rows / 2
    thin = sizes[~filled & (counts > 0)]
    typical = np.median(thin) if len(thin) else 1.0
    factor = np.clip(sizes / typical, 1 / _SPARSE_RANGE, _SPARSE_RANGE) * _inverse(sizes)
    centre = np.zeros(width)
    if filled.any():
        centre[filled], spread = _location_and_spread(features[:, np.flatnonzero(filled)].toarray())
        factor[filled] = _inverse(spread) / 2
    return ColumnScaling(centre, factor, _FAR_OUTLIER, sparse=True)


def _location_and_spread(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation, from a sample of a large table.

    Where a few wild values would flatten the rest of a column, its tails are clipped first. A
    column that varies only by rounding has a spread of 0.
    """
    size = max(_BLOCK_ENTRIES // features.shape[1], _FEWEST_SAMPLED_ROWS)
    rows = np.random.default_rng(0).choice(len(features), min(size, len(features)), replace=False)
    sample = np.sort(np.ascontiguousarray(features[np.sort(rows)].T), axis=1)
    tail = int(np.ceil(_TAIL_SHARE * len(rows))) if len(rows) > 2 else 0
    centre, spread = _moments(sample)
    calm_centre, calm = _moments(np.clip(sample, sample[:, [tail]], sample[:, [-1 - tail]]))
    is_wild = (calm > 0) & (3 * calm < spread)
    centre, spread = np.where(is_wild, calm_centre, centre), np.where(is_wild, calm, spread)
    if (is_flat := spread == 0).any():  # the sample may have missed a rare code
        spread[is_flat] = np.ptp(features[:, is_flat], axis=0) / len(rows) ** 0.5
    return centre.astype(features.dtype), np.where(spread > 1e-14 * np.abs(centre), spread, 0)


def _moments(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of sorted rows, in units of their range, so that no square overflows or vanishes."""
    lowest = ordered[:, :1].astype(np.float64)
    span = ordered[:, -1] - lowest[:, 0]
    unit = (ordered - lowest) * _inverse(span)[:, None]
    return lowest[:, 0] + span * unit.mean(axis=1), span * unit.std(axis=1)


def _are_components(spread: np.ndarray) -> bool:
    """Whether the spreads fall from left to right, and by no more than a spectrum would."""
    if len(spread) < _FEWEST_COMPONENTS or spread.max() >= _COMPONENT_RANGE * np.median(spread):
        return False
    ranks = np.argsort(np.argsort(spread, kind="stable"))
    return bool(np.corrcoef(ranks, np.arange(len(spread)))[0, 1] < -0.9)


def _inverse(sizes: np.ndarray) -> np.ndarray:
    return np.divide(1, sizes, out=np.zeros(len(sizes)), where=sizes > 0)
