"""A summary of any number of rows in bounded memory: distinct rows and how often each came."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from wsal_jax.labeling.vote_rows import VoteRows, count_votes, join_rows

MAX_ROWS = 1 << 16
MAX_VOTES = 1 << 19
MIN_ROWS = 1 << 14  # so many rows are kept whatever their number of votes


@dataclass(frozen=True, eq=False)
class PatternCounts:
    """Distinct rows with their total weights, or a fair sample of them once there are too many.

    Attributes:
        threshold: 0 while nothing is left out. After that, a row of weight w is kept with
            probability w / threshold, and then weighs `threshold`, so all sums stay unbiased.
        n_rows: The rows that were added.
        n_weighted: Those whose weight is not 0.
        total_weight: The sum of their weights.
        abstaining: For long tables, whether each source has a line on which it abstains.
    """

    rows: VoteRows
    threshold: float = 0.0
    n_rows: int = 0
    n_weighted: int = 0
    total_weight: float = 0.0
    abstaining: np.ndarray | None = None

    @property
    def is_exact(self) -> bool:
        return self.threshold == 0

    @property
    def scale(self) -> float:
        """The factor that lifts the mean weight to 1, lest priors outweigh the rows."""
        return max(1.0, self.n_weighted / self.total_weight)

    def scaled_rows(self) -> VoteRows:
        """The rows, weighted to stand for all that were added."""
        return replace(self.rows, weights=self.rows.all_weights() * self.scale)

    def sampled_rows(self) -> VoteRows:
        """The rows, weighted to count for no more than the sample that they are."""
        if self.is_exact:
            return self.scaled_rows()
        return replace(self.rows, weights=self.rows.all_weights() / self.threshold)

    def plus(self, chunks: Iterable[VoteRows], seed: int) -> "PatternCounts":
        """The counts with these rows too. They wait until they are as many as its own."""
        counted, rng = self, np.random.default_rng([seed, self.n_rows])
        waiting: list[VoteRows] = []
        for chunk in chunks:
            counted = counted._counting(chunk)
            waiting.append(_thin(chunk, counted.threshold, rng))
            if sum(map(len, waiting)) >= len(counted.rows):
                counted, waiting = counted._merged(waiting, rng), []
        return counted._merged(waiting, rng) if waiting else counted

    def _counting(self, chunk: VoteRows) -> "PatternCounts":
        weights, abstaining = chunk.all_weights(), None
        # Any part that is no long table puts every source on every row.
        if chunk.votes.is_long and (self.abstaining is not None or not self.n_rows):
            abstaining = chunk.votes.abstaining | (self.n_rows > 0 and self.abstaining)
        return replace(
            self,
            abstaining=abstaining,
            n_rows=self.n_rows + len(chunk),
            n_weighted=self.n_weighted + int(np.count_nonzero(weights)),
            total_weight=self.total_weight + float(weights.sum()),
        )

    def _merged(self, parts: list[VoteRows], rng: np.random.Generator) -> "PatternCounts":
        rows, threshold = merge_repeats(join_rows([self.rows, *parts])), self.threshold
        while len(rows) > MIN_ROWS and len(rows) > _capacity(rows):
            threshold = 2 * max(threshold, float(np.median(rows.all_weights())))
            rows = _thin(rows, threshold, rng)
        return replace(self, rows=rows, threshold=threshold)


def merge_repeats(rows: VoteRows) -> VoteRows:
    """Each distinct row once, with the sum of its weights, in an order that ignores the input's."""
    if not len(rows):
        return rows
    n_digits = rows.votes.shape[1] + (rows.gold is not None)
    is_narrow = n_digits * np.log2(len(rows.votes.classes) + 1) <= 16
    firsts, weights = (_count if is_narrow and rows.votes.codes is not None else _sort)(rows)
    merged = rows.take(firsts)
    return VoteRows(replace(merged.votes, row_ids=None), weights, merged.gold)


def _count(rows: VoteRows) -> tuple[np.ndarray, np.ndarray]:
    """One row of each kind and the kind's weight, where a row reads as a 16-bit number."""
    keys, base = np.zeros(len(rows), np.uint16), len(rows.votes.classes) + 1
    for digits in [*rows.votes.to_dense().T, *([] if rows.gold is None else [rows.gold])]:
        keys = keys * base + digits.astype(np.uint16) + 1
    places = keys.astype(np.intp)
    weights = np.bincount(places, rows.all_weights())
    one_of = np.empty(len(weights), np.intp)
    one_of[places] = np.arange(len(rows))
    return one_of[weights > 0], weights[weights > 0]


def _sort(rows: VoteRows) -> tuple[np.ndarray, np.ndarray]:
    """As `_count` for any rows, by sorting their hashes."""
    # With its position in the low bits of each hash, a plain sort does for the far slower argsort.
    bits = len(rows).bit_length()
    keys = np.sort(row_hashes(rows) << bits | np.arange(len(rows), dtype=np.uint64))
    keys, order = keys >> bits, (keys & (1 << bits) - 1).astype(np.intp)
    is_first = np.append(True, keys[1:] != keys[:-1])
    repeats = np.flatnonzero(~is_first)
    if not _are_equal(rows.take(order[repeats]), rows.take(order[repeats - 1])):
        is_first[:] = True  # two different rows share a hash
    starts = np.flatnonzero(is_first)
    return order[starts], np.add.reduceat(rows.all_weights()[order], starts)


def _capacity(rows: VoteRows) -> float:
    cost = max(count_votes(rows.votes), len(rows) * len(rows.votes.classes) / 16)
    return min(MAX_ROWS, len(rows) * MAX_VOTES / cost)


def _thin(rows: VoteRows, threshold: float, rng: np.random.Generator) -> VoteRows:
    """A fair sample. The few rows with a true label are worth keeping, unless they are many."""
    if threshold == 0:
        return rows if rows.weights is None else rows.take(np.flatnonzero(rows.weights))
    weights, floor = 1.0 if rows.weights is None else rows.weights, np.asarray(threshold)
    if rows.gold is not None and np.count_nonzero(rows.gold >= 0) <= MIN_ROWS // 2:
        floor = np.where(rows.gold >= 0, 0, threshold)
    kept = np.flatnonzero(weights > floor * rng.random(len(rows)))
    raised = np.broadcast_to(np.maximum(weights, floor), len(rows))
    return replace(rows.take(kept), weights=raised[kept])


def row_hashes(rows: VoteRows) -> np.ndarray:
    """64 bits for each row, from its votes and its true label."""
    codes = rows.votes.codes
    if codes is None:
        entries = rows.votes.to_entries()
        cells = entries.sources.astype(np.uint64) << 14 | entries.labels.astype(np.uint64)
        marks = _mix(_mix(cells) + entries.weights.view(np.uint32))
        keys = np.zeros(len(rows), np.uint64)
        np.add.at(keys, entries.rows, marks)
    else:
        width = codes.shape[1] * codes.itemsize
        padded = np.zeros((len(codes), -(-width // 8) * 8), np.uint8)
        padded[:, :width] = np.ascontiguousarray(codes).view(np.uint8)
        words = padded.view(np.uint64)
        words ^= words >> 29
        keys = words @ (_mix(np.arange(1, words.shape[1] + 1, dtype=np.uint64)) | 1)
    return _mix(keys) if rows.gold is None else _mix(keys) + rows.gold.astype(np.uint64)


def _mix(words: np.ndarray) -> np.ndarray:
    words = (words ^ words >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ words >> 27) * np.uint64(0x94D049BB133111EB)
    return words ^ words >> 31


def _are_equal(one: VoteRows, other: VoteRows) -> bool:
    def parts(rows: VoteRows) -> tuple[np.ndarray | None, ...]:
        return rows.gold, rows.votes.codes, *(rows.votes.entries or ())

    pairs = zip(parts(one), parts(other), strict=True)
    return all(a is b or np.array_equal(a, b) for a, b in pairs)  # type: ignore[arg-type]
