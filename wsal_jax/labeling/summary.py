"""How much each source votes, overlaps, conflicts and is right."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from wsal_jax._host.tables import BySource, percent
from wsal_jax.labeling.entries import Entries
from wsal_jax.labeling.inputs import encode_gold, read_votes, with_gold_classes
from wsal_jax.labeling.votes import Votes

_BLOCK_CELLS = 1 << 19
_FEW_CLASSES = 32


@dataclass(frozen=True, eq=False, repr=False)
class Summary(BySource):
    """Figures for each source, in the order of `sources`, and for all together.

    `to_frame()` gives them as a pandas frame, and `summary["coverage"]` one column.

    Attributes:
        polarity: the classes that the source votes.
        coverage: the share of all rows on which it votes.
        overlap: the share of all rows on which it and another source vote.
        conflict: the share of all rows on which it votes and some two votes differ.
        correct, incorrect: its right and wrong votes on rows with a true label, if any were given.
        total_coverage, total_overlap, total_conflict: the shares of rows with a vote, with two or
            more, and with two that differ.
    """

    _FLUSH_LEFT = 2

    sources: tuple[str, ...]
    n_rows: int
    polarity: list[list[Any]]
    coverage: np.ndarray
    overlap: np.ndarray
    conflict: np.ndarray
    total_coverage: float
    total_overlap: float
    total_conflict: float
    correct: np.ndarray | None = None
    incorrect: np.ndarray | None = None

    @property
    def accuracy(self) -> np.ndarray | None:
        """The share of each source's checked votes that are right; NaN if it has none."""
        if self.correct is None or self.incorrect is None:
            return None
        with np.errstate(invalid="ignore"):
            return self.correct / (self.correct + self.incorrect)

    def to_dict(self) -> dict[str, Any]:
        """The columns, for any data frame library."""
        names = ["polarity", "coverage", "overlap", "conflict", "correct", "incorrect", "accuracy"]
        columns = {"source": list(self.sources)} | {name: getattr(self, name) for name in names}
        return {name: column for name, column in columns.items() if column is not None}

    def _cells(self) -> dict[str, list[str]]:
        cells = self.to_dict()
        cells["polarity"] = [
            ", ".join(map(str, own)) or "-" if len(own) <= 3 else f"{len(own)} classes"
            for own in self.polarity
        ]
        for name in cells.keys() & {"coverage", "overlap", "conflict", "accuracy"}:
            cells[name] = percent(cells[name])
        for name in cells.keys() & {"correct", "incorrect"}:
            cells[name] = [f"{count:,.0f}" for count in cells[name]]
        return cells

    def _notes(self) -> Iterator[str]:
        yield (
            f"Of {self.n_rows:,} rows, {self.total_coverage:.1%} have a vote, "
            f"{self.total_overlap:.1%} several, and {self.total_conflict:.1%} a conflict."
        )


def summarize(votes: Any, gold: Any = None, *, classes: Any = None, abstain: Any = None) -> Summary:
    """Each source's coverage, overlap and conflict, and its accuracy on the rows `gold` labels.

    `votes`, `classes` and `abstain` are read as by `as_votes`. A soft or set vote is right by its
    mass on the true class, and votes conflict when no class is a favourite of them all.
    """
    votes = read_votes(votes, classes, abstain)
    votes = votes if classes is not None else with_gold_classes(votes, gold)
    scores = () if gold is None else _score(votes, encode_gold(gold, votes))
    counts = np.zeros((3, votes.shape[1] + 1))
    voted = np.zeros((votes.shape[1], len(votes.classes)), bool)
    is_plain = votes.codes is not None and len(votes.classes) <= _FEW_CLASSES
    for rows in _blocks(votes, len(votes)):
        counts += (_count_matrix if is_plain else _count_entries)(votes.take(rows), voted)
    shares = counts / max(len(votes), 1)
    polarity = [votes.classes[own].tolist() for own in voted]
    return Summary(
        votes.sources, len(votes), polarity, *shares[:, :-1], *shares[:, -1].tolist(), *scores
    )


def _blocks(votes: Votes, n_rows: int) -> Iterator[slice]:
    cells = votes.codes.size if votes.codes is not None else len(votes.to_entries().rows)
    step = max(64, _BLOCK_CELLS * len(votes) // max(cells, 1))
    return (slice(start, start + step) for start in range(0, n_rows, step))


def _count_matrix(votes: Votes, voted: np.ndarray) -> np.ndarray:
    """Covered, overlapping and conflicting rows of each source, then of all. Updates `voted`."""
    codes = np.ascontiguousarray(votes.to_dense().T, np.int8)
    fired = codes >= 0
    highest, lowest = codes.max(axis=0), codes.view(np.uint8).min(axis=0)  # -1 reads as 255
    several = fired.view(np.uint8).sum(axis=0, dtype=np.min_scalar_type(len(codes))) > 1
    kinds = np.packbits([highest >= 0, several, highest > lowest], axis=1)
    bits = np.vstack([np.packbits(fired, axis=1), kinds[:1]])
    for code in np.flatnonzero(~voted.all(axis=0)).tolist():
        voted[:, code] |= (codes == code).any(axis=1)
    return np.bitwise_count(kinds[:, None] & bits[None]).sum(axis=2)


def _count_entries(votes: Votes, voted: np.ndarray) -> np.ndarray:
    """As `_count_matrix`, at a cost that follows the number of votes."""
    entries = votes.to_entries()
    voted[entries.sources, entries.labels] = True
    starts = np.flatnonzero(
        np.diff(entries.rows, prepend=-1) | np.diff(entries.sources, prepend=-1)
    )
    rows, sources = entries.rows[starts], entries.sources[starts]
    n_votes = np.bincount(rows, minlength=len(votes))
    kinds = np.array([n_votes > 0, n_votes > 1, n_votes > _most_agreeing(votes, entries, starts)])
    by_source = [np.bincount(sources[kind[rows]], minlength=len(voted)) for kind in kinds]
    return np.column_stack([by_source, kinds.sum(axis=1)])


def _most_agreeing(votes: Votes, entries: Entries, starts: np.ndarray) -> np.ndarray:
    """For each row, the most votes that share a favourite class."""
    mass = entries.weights
    highest = np.repeat(np.maximum.reduceat(mass, starts), np.diff(starts, append=len(mass)))
    keys = entries.rows.astype(np.int64) * len(votes.classes) + entries.labels
    keys, counts = np.unique(keys[mass == highest], return_counts=True)
    most = np.zeros(len(votes), np.int64)
    np.maximum.at(most, keys // len(votes.classes), counts)
    return most


def _score(votes: Votes, gold: np.ndarray) -> np.ndarray:
    """Each source's right and wrong votes."""
    known = np.flatnonzero(gold >= 0)
    scores = np.zeros(2 * votes.shape[1])
    for block in _blocks(votes, len(known)):
        entries = votes.take(known[block]).to_entries()
        is_wrong = entries.labels != gold[known[block]][entries.rows]
        scores += np.bincount(2 * entries.sources + is_wrong, entries.mass, len(scores))
    is_hard = votes.entries is None or votes.entries.mass is None
    return scores.reshape(-1, 2).T.astype(np.int64 if is_hard else np.float64)
