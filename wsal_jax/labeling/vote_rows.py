"""Rows of votes on the host: cut into chunks, joined, and padded for the pure tier."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wsal_jax._host.mapped import release
from wsal_jax._host.padding import pad_rows
from wsal_jax.label_models import VoteBatch, VoteList
from wsal_jax.label_models.votes import FEW_CLASSES
from wsal_jax.labeling.entries import Entries
from wsal_jax.labeling.votes import Votes

_CHUNK_CELLS = 1 << 21
_MAX_DENSE_CLASSES = 4
_CELLS_PER_ENTRY = 48  # a listed vote takes as long as this many (source, class) cells of a matrix


@dataclass(frozen=True, eq=False)
class VoteRows:
    """Votes with each row's weight and true label (-1 if unknown). None means ones, or no label."""

    votes: Votes
    weights: np.ndarray | None = None
    gold: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.votes)

    @property
    def is_soft(self) -> bool:
        return self.votes.entries is not None and self.votes.entries.mass is not None

    def take(self, rows: Any) -> "VoteRows":
        parts = (None if part is None else part[rows] for part in (self.weights, self.gold))
        return VoteRows(self.votes.take(rows), *parts)

    def all_weights(self) -> np.ndarray:
        return np.ones(len(self)) if self.weights is None else self.weights

    def all_gold(self) -> np.ndarray:
        return np.full(len(self), -1, np.int32) if self.gold is None else self.gold

    def labelled(self) -> "VoteRows":
        """The rows that have a true label."""
        return self.take(np.flatnonzero(self.all_gold() >= 0))

    def chunks(self) -> Iterator["VoteRows"]:
        """Consecutive parts that are small enough to stay in the processor's cache."""
        size = chunk_rows(self.votes)
        if len(self) <= size:
            yield self
            return
        for start in range(0, len(self), size):
            yield self.take(slice(start, start + size))
            release(self.votes.codes)

    def batch(
        self,
        *,
        reused: bool = False,
        size: int | None = None,
        is_soft: bool | None = None,
        width: int = 0,
    ) -> VoteBatch:
        """The rows as the pure tier takes them, padded so that similar sizes compile once.

        `width` adds sources that never vote, up to that many.
        """
        width = max(width, self.votes.shape[1])
        size, n_classes = size or padded(len(self)), len(self.votes.classes)
        weights = pad_rows(self.all_weights().astype(np.float32), size)
        gold = None if self.gold is None else pad_rows(self.gold, size, -1)
        is_soft = self.is_soft if is_soft is None else is_soft
        if not (is_soft or self.is_soft) and _suits_a_matrix(self.votes, reused):
            codes = pad_rows(np.asarray(self.votes.to_dense()), size, -1)
            if width > codes.shape[1]:
                codes = np.hstack([codes, np.full((size, width - codes.shape[1]), -1, codes.dtype)])
            return VoteBatch(codes, weights, gold, n_classes, np.int32(len(self)))
        entries = self.votes.to_entries()
        length = padded(len(entries.rows), 1024)
        columns = (pad_rows(column, length) for column in (*entries[:3], entries.weights))
        listed = VoteList(*columns, shape=(size, width), is_soft=is_soft)  # type: ignore[misc]
        return VoteBatch(listed, weights, gold, n_classes)


def _suits_a_matrix(votes: Votes, reused: bool) -> bool:
    """Whether a matrix is quicker than a list. Changing form takes as long as a pass or two."""
    (n_rows, width), n_classes = votes.shape, len(votes.classes)
    if n_classes > (_MAX_DENSE_CLASSES if reused else FEW_CLASSES):
        return False
    if reused:
        return width <= 16 or 8 * count_votes(votes) >= n_rows * width
    if votes.codes is not None and n_classes <= _MAX_DENSE_CLASSES:
        return True
    return n_rows * width * n_classes <= _CELLS_PER_ENTRY * count_votes(votes)


def padded(size: int, smallest: int = 256) -> int:
    """The next power of two. Compiling takes as long as hundreds of passes, so steps are coarse."""
    return 1 << (max(size, smallest) - 1).bit_length()


def chunk_rows(votes: Votes) -> int:
    """The rows in a chunk: a power of two."""
    width = votes.shape[1] if votes.codes is not None else count_votes(votes) // max(len(votes), 1)
    return min(padded(_CHUNK_CELLS // 2 // max(width, len(votes.classes)), 64), 1 << 16)


def count_votes(votes: Votes) -> int:
    if votes.codes is None:
        return len(votes.to_entries().rows)
    return int(np.count_nonzero(votes.codes >= 0))


def join_rows(parts: Sequence[VoteRows]) -> VoteRows:
    """The rows of all parts, which have the same sources and classes."""
    parts = [part for part in parts if len(part)] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    lengths = np.array([len(part) for part in parts])
    votes = replace(parts[0].votes, n_rows=int(lengths.sum()), row_ids=None)
    if all(part.votes.codes is not None for part in parts):
        votes = replace(votes, codes=np.concatenate([part.votes.to_dense() for part in parts]))
    else:
        lists = [part.votes.to_entries() for part in parts]
        starts = lengths.cumsum() - lengths
        columns = [
            (each.rows + start, each.sources, each.labels, each.weights)
            for each, start in zip(lists, starts, strict=True)
        ]
        entries = Entries.of(*map(np.concatenate, zip(*columns, strict=True)))
        votes = replace(votes, codes=None, entries=entries)
    has_gold = any(part.gold is not None for part in parts)
    gold = np.concatenate([part.all_gold() for part in parts]) if has_gold else None
    return VoteRows(votes, np.concatenate([part.all_weights() for part in parts]), gold)


def rechunk(batches: Iterable[VoteRows]) -> Iterator[VoteRows]:
    """The chunks that the batches would give as one array, however they were cut.

    They are copies, since a reader may fill the same buffer with its next batch.
    """
    waiting: list[VoteRows] = []
    n_waiting = 0
    for batch in batches:
        size, start = chunk_rows(batch.votes), 0
        while n_waiting + len(batch) - start >= size:
            end = start + max(size - n_waiting, 0)
            yield join_rows([*waiting, batch.take(np.arange(start, end))])
            release(batch.votes.codes)
            waiting, n_waiting, start = [], 0, end
        rest = batch.take(np.arange(start, len(batch)))
        waiting.append(rest)
        n_waiting += len(rest)
    if n_waiting:
        yield join_rows(waiting)
