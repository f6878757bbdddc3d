"""Votes as a list of entries, whose cost follows the number of votes."""

from typing import Any, NamedTuple

import numpy as np

from wsal_jax._host.alignment import brief
from wsal_jax.labeling.coding import class_array, factorize_labels
from wsal_jax.labeling.factors import as_array


class Entries(NamedTuple):
    """One entry for each (row, source, class) that has a vote, sorted by row.

    A soft or set vote is several entries whose `mass` sums to 1. It is None if all votes are hard.
    """

    rows: np.ndarray
    sources: np.ndarray
    labels: np.ndarray
    mass: np.ndarray | None = None

    @classmethod
    def of(cls, rows: Any, sources: Any, labels: Any, mass: Any = None) -> "Entries":
        """Entries that are already in order, with the usual dtypes."""
        mass = None if mass is None or (mass == 1).all() else mass.astype(np.float32)
        rows, sources, labels = (np.asarray(a, np.int32) for a in (rows, sources, labels))
        return cls(rows, sources, labels, mass)

    @classmethod
    def merged(cls, rows: Any, sources: Any, labels: Any, mass: Any = None) -> "Entries":
        """Entries from any order. A source's several answers on a row share its one vote."""
        if not len(rows):
            return cls.of(rows, sources, labels)
        cells = rows.astype(np.int64) * (int(sources.max()) + 1) + sources
        keys = cells * (int(labels.max()) + 1) + labels
        order = np.argsort(keys, kind="stable")
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        mass = np.add.reduceat(np.ones(len(keys)) if mass is None else mass[order], starts)
        kept = order[starts]
        vote = np.cumsum(np.diff(cells[kept], prepend=-1) > 0) - 1
        return cls.of(rows[kept], sources[kept], labels[kept], mass / np.bincount(vote, mass)[vote])

    @property
    def weights(self) -> np.ndarray:
        """`mass`, with ones in place of None."""
        return np.ones(len(self.rows), np.float32) if self.mass is None else self.mass

    def take(self, positions: np.ndarray) -> "Entries":
        """The entries of the rows at `positions`, which are numbered anew."""
        positions = positions.astype(self.rows.dtype)
        if len(positions) and (np.diff(positions) == 1).all():  # one run, as a chunk is
            first, last = positions[0], positions[-1]
            run = slice(self.rows.searchsorted(first), self.rows.searchsorted(last, "right"))
            mass = None if self.mass is None else self.mass[run]
            rows = self.rows[run] - first
            return Entries.of(rows, self.sources[run], self.labels[run], mass)
        starts = np.searchsorted(self.rows, positions)
        counts = np.searchsorted(self.rows, positions, "right") - starts
        rows = np.repeat(np.arange(len(positions)), counts)
        kept = np.arange(len(rows)) + (starts - counts.cumsum() + counts)[rows]
        mass = None if self.mass is None else self.mass[kept]
        return Entries.of(rows, self.sources[kept], self.labels[kept], mass)


def number_ids(ids: Any, what: str, known: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """Each id's position among the distinct ids, and those ids: as `known`, or else sorted."""
    array = _integers(ids)
    if array is not None and known is None:
        distinct, positions = np.unique(array, return_inverse=True)
        return positions, distinct
    counts_up = isinstance(known, range) and known == range(len(known))
    if array is not None and counts_up and ((array >= 0) & (array < len(known))).all():
        return array, np.arange(len(known))
    factor = factorize_labels(ids, f"entry {{}} of {what}", np.inf)
    present = [factor.values[key] for key in np.unique(factor.index).tolist()]
    if None in present:
        raise ValueError(f"{factor.find(None)} is missing. Fill it in, or drop that entry.")
    if known is None:
        order = sorted(present, key=lambda value: (isinstance(value, str), value))
    else:
        order = as_array(known).tolist()
    position_of = {value: position for position, value in enumerate(order)}
    if len(position_of) < len(order):
        raise ValueError(f"the ids of {what} {brief(order)} must be distinct.")
    for value in present:
        if value not in position_of:
            raise ValueError(f"{factor.find(value)} is {value!r}, which is not in {brief(order)}.")
    return factor.recode({None: -1, **position_of}, np.int32), class_array(order)


def _integers(ids: Any) -> np.ndarray | None:
    if not hasattr(ids, "dtype") or str(ids.dtype).lower().startswith(("int", "uint")):
        array = np.asarray(ids)
        if array.dtype.kind in "iu" and array.ndim == 1:
            return array
    return None
