"""The votes of several sources on the same rows, with their coding."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wsal_jax._host.alignment import (
    brief,
    check_aligned,
    column_names,
    computed,
    read_frame,
    row_index,
)
from wsal_jax._host.extras import require
from wsal_jax.labeling.answers import Spellings, confident_entries, read_confidence
from wsal_jax.labeling.coding import Coding, factorize_labels, find_coding, stated_coding
from wsal_jax.labeling.entries import Entries, number_ids
from wsal_jax.labeling.factors import Factor, as_array, factorize, factorize_frame

_SETS = set | frozenset | list | tuple | np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Votes:
    """Votes that carry their source names and classes.

    Get them from `apply`, `as_votes` or the `from_` constructors. Either `codes` or `entries`
    holds them, and the other is None.

    Attributes:
        classes: the labels, in the order of codes and of probability columns.
        sources: each source's name.
        named: whether the names came from the user. If not, sources are matched by position.
        n_rows: the number of rows.
        abstain: the value that abstains in this coding, as missing values always do.
        codes: a (rows, sources) matrix in which -1 abstains and `c` votes `classes[c]`.
        entries: the votes as a list, for long, sparse, soft and set votes.
        row_ids: for a long table, the id of each row.
        index: the index labels of the pandas frame that the votes came from, to check row order.
        passed: for a long table, whether each source has a line on which it abstains.
    """

    classes: np.ndarray
    sources: tuple[str, ...]
    named: bool
    n_rows: int
    abstain: Any = None
    codes: np.ndarray | None = None
    entries: Entries | None = None
    row_ids: np.ndarray | None = None
    index: Any = None
    passed: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.index is not None and len(self.index) != self.n_rows:  # `replace` changed the rows
            object.__setattr__(self, "index", None)

    @classmethod
    def from_long(
        cls,
        rows: Any,
        sources: Any,
        labels: Any,
        *,
        classes: Any = None,
        abstain: Any = None,
        row_ids: Any = None,
    ) -> "Votes":
        """Votes from a table with one line for each answer.

        `rows` holds the items' ids, numbers or not. The result has a row for each, in sorted order
        unless `row_ids` lists every item, and its `row_ids` names them. So `row_ids=range(n)` makes
        the numbers positions, and keeps the rows that have no vote.
        If a source answers a row several times, the answers share one vote.
        """
        rows, sources, labels = map(computed, (rows, sources, labels))
        check_aligned(rows=rows, sources=sources, labels=labels)
        if not len(rows) == len(sources) == len(labels):
            raise ValueError(
                "rows, sources and labels must have one length, "
                f"not {len(rows)}, {len(sources)} and {len(labels)}."
            )
        at, ids = number_ids(rows, "rows", row_ids)
        by, source_ids = number_ids(sources, "sources")
        names = source_names(source_ids.tolist(), len(source_ids))
        factor = replace(
            factorize_labels(labels, "entry {} of labels"),
            place=lambda i: f"row {ids[at[i]]}, source {names[by[i]]!r}",
        )
        coding = find_coding([factor], classes, abstain)
        codes = coding.encode(factor)
        entries = Entries.merged(at[codes >= 0], by[codes >= 0], codes[codes >= 0])
        passed = np.bincount(by[codes < 0], minlength=len(names)) > 0
        votes = cls(coding.classes, names, True, len(ids), coding.abstain, entries=entries)
        return replace(votes, row_ids=ids, passed=passed)

    @classmethod
    def from_soft(cls, probabilities: Any, *, classes: Any = None, sources: Any = None) -> "Votes":
        """Votes from class probabilities of shape (rows, sources, classes), or (rows, classes).

        Each vote sums to 1. One that is all NaN or all zero abstains. A frame's columns are matched
        by name if they name any of the `classes`.
        """
        probabilities = computed(probabilities)
        mass = _masses(probabilities, classes)
        mass = mass[:, None] if mass.ndim == 2 else mass
        if mass.ndim != 3:
            raise ValueError(f"expected shape (rows, sources, classes), not {mass.shape}.")
        n_rows, n_sources, n_classes = mass.shape
        names = source_names(sources, n_sources)
        coding = stated_coding(range(n_classes) if classes is None else classes)
        if len(coding.classes) != n_classes:
            raise ValueError(f"{len(coding.classes)} classes for {n_classes} values in each vote.")
        total = mass.sum(axis=2)
        valid = (mass >= 0).all(axis=2) & ((np.abs(total - 1) <= 0.02) | (total == 0))
        for row, source in np.argwhere(~valid & ~np.isnan(mass).all(axis=2))[:1]:
            raise ValueError(
                f"row {row}, source {names[source]!r} holds {brief(mass[row, source].tolist())}. "
                "Give probabilities that sum to 1, or all NaN to abstain."
            )
        at, by, labels = np.nonzero(mass > 0)
        entries = Entries.of(at, by, labels, mass[at, by, labels] / total[at, by])
        named = sources is not None
        votes = cls(coding.classes, names, named, n_rows, coding.abstain, entries=entries)
        return replace(votes, index=row_index(probabilities))

    @classmethod
    def from_sets(cls, sets: Any, *, classes: Any = None, sources: Any = None) -> "Votes":
        """Votes that each allow several classes, such as all but one.

        `sets` is a Boolean array of shape (rows, sources, classes), or a frame or rows of cells
        that are each a set of labels, one label or None. A vote that allows every class, or none,
        abstains.
        """
        sets = computed(sets)
        index = row_index(sets)
        if read := read_frame(sets):
            sets, sources = read[0].rows(), read[1] if sources is None else sources
        if getattr(sets, "ndim", None) != 3:
            sets, classes = _set_mask(sets, classes, sources)
        allowed = np.asarray(sets)
        if not np.isin(allowed, (0, 1)).all():
            raise ValueError("a mask of sets must be Boolean. Give probabilities to from_soft.")
        size = allowed.sum(axis=2, keepdims=True)
        mass = allowed * (size < allowed.shape[2]) / np.maximum(size, 1)
        return replace(cls.from_soft(mass, classes=classes, sources=sources), index=index)

    @classmethod
    def from_answers(
        cls,
        frame: Any,
        classes: Any,
        confidence: Any = None,
        aliases: Mapping[Any, Any] | None = None,
        unknown: str = "error",
    ) -> "Votes":
        """Votes from free-form answers, such as those of language models.

        An answer names a class or an alias whatever its case, its spacing and the punctuation at
        its ends. An empty one abstains.

        Args:
            frame: a frame or array with a column of answers for each source, or one such column.
            classes: the labels in order.
            confidence: for each answer, the stated probability that it is right, or NaN. The other
                classes share the rest. Columns named as sources are matched by name.
            aliases: maps other spellings to a class, or to None to abstain.
            unknown: "error" or "abstain", for an answer that names no class.
        """
        if unknown not in ("error", "abstain"):
            raise ValueError(f"unknown must be 'error' or 'abstain', not {unknown!r}.")
        frame, confidence, coding = computed(frame), computed(confidence), stated_coding(classes)
        if len(coding.classes) < 2:
            raise ValueError(f"answers need two classes or more to choose from, not {classes!r}.")
        check_aligned(answers=frame, confidence=confidence)
        columns, named = _answer_columns(frame)
        spellings, names = Spellings(coding, aliases), tuple(columns)
        codes = np.stack([spellings.encode(c, unknown == "abstain") for c in columns.values()], 1)
        votes = cls(
            coding.classes, names, named, len(codes), coding.abstain, index=row_index(frame)
        )
        if confidence is None:
            return replace(votes, codes=codes)
        stated = read_confidence(confidence, names, len(codes))
        return replace(votes, entries=confident_entries(codes, stated, len(coding.classes)))

    def __len__(self) -> int:
        return self.n_rows

    def __repr__(self) -> str:
        return (
            f"Votes({self.n_rows:,} rows, sources={brief(self.sources)}, "
            f"classes={brief(self.classes.tolist())})"
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        """`to_dense()`. As objects, as scikit-learn's splitters ask, soft votes are dicts."""
        if dtype != np.dtype(object) or self.entries is None or self.entries.mass is None:
            return np.array(self.to_dense(), dtype, copy=copy)
        cells = np.fromiter(({} for _ in range(math.prod(self.shape))), object).reshape(self.shape)
        for row, source, code, mass in zip(*self.entries[:3], self.entries.mass, strict=True):
            cells[row, source][int(code)] = float(mass)
        return cells

    def __getitem__(self, rows: Any) -> "Votes":
        return self.take(rows[0] if isinstance(rows, tuple) and rows[1:] == (...,) else rows)

    @property
    def shape(self) -> tuple[int, int]:
        """(rows, sources)."""
        return self.n_rows, len(self.sources)

    @property
    def coding(self) -> Coding:
        return Coding(self.classes, self.abstain)

    @property
    def is_long(self) -> bool:
        """Whether they came from a long table, where a source may not have seen a row."""
        return self.row_ids is not None

    @property
    def abstaining(self) -> np.ndarray:
        """Whether each source abstained on a row that it saw: any, or its lines of a long table."""
        if self.passed is not None:
            return self.passed
        if self.codes is not None:
            return self.codes.min(axis=0, initial=0) < 0
        entries = self.to_entries()
        return np.bincount(entries.sources, entries.weights, self.shape[1]) < len(self) - 0.5

    def take(self, rows: Any) -> "Votes":
        """The votes on some rows, chosen by positions, a Boolean mask or a slice."""
        if not isinstance(rows, slice):
            rows = np.asarray(rows) if np.size(rows) else np.empty(0, int)
            if rows.ndim != 1:
                raise TypeError(
                    "choose rows of votes by a list of positions, a mask or a slice. "
                    "To look at one row or source, use to_frame()."
                )
        index = None if self.index is None else self.index[rows]
        if self.codes is not None:
            is_listed = not isinstance(rows, slice) and rows.dtype.kind == "i"
            is_quick = is_listed and self.codes.flags.c_contiguous  # else `take` copies all first
            codes = self.codes.take(rows, axis=0) if is_quick else self.codes[rows]
            return replace(self, n_rows=len(codes), codes=codes, index=index)
        is_slice = isinstance(rows, slice)
        positions = np.arange(*rows.indices(len(self))) if is_slice else np.arange(len(self))[rows]
        ids = None if self.row_ids is None else self.row_ids[positions]
        entries = self.to_entries().take(positions)
        return replace(self, n_rows=len(positions), entries=entries, row_ids=ids, index=index)

    def to_entries(self) -> Entries:
        """The votes as a list of entries, sorted by row."""
        if self.entries is not None:
            return self.entries
        codes = self.to_dense()
        cells = np.flatnonzero(codes >= 0)
        rows, sources = np.divmod(cells, codes.shape[1])
        return Entries.of(rows, sources, codes.ravel()[cells])

    def to_dense(self) -> np.ndarray:
        """The votes as a matrix in which -1 abstains and `c` votes `classes[c]`, as in Snorkel."""
        if self.codes is not None:
            return self.codes
        rows, sources, labels, mass = self.to_entries()
        if mass is not None:
            raise ValueError("soft, set and split votes have no matrix form. Use to_entries().")
        codes: np.ndarray = np.full(self.shape, -1, self.coding.dtype)
        codes[rows, sources] = labels
        return codes

    def to_frame(self, index: Any = None) -> Any:
        """A pandas frame with a categorical column for each source, missing where it abstains.

        Its index is `index`, or else the items' ids or the index that the votes came with.
        """
        pandas = require("pandas", "cli")
        columns = [pandas.Categorical.from_codes(own, self.classes) for own in self.to_dense().T]
        if index is None:
            index = self.index if self.row_ids is None else self.row_ids
        return pandas.DataFrame(dict(zip(self.sources, columns, strict=True)), index=index)


def source_names(names: Iterable[Any] | None, count: int) -> tuple[str, ...]:
    """`count` distinct names: the given ones, or else the positions as text."""
    result = column_names(range(count) if names is None else names, "sources")
    if len(result) != count:
        raise ValueError(f"{len(result)} names for {count} sources. Give one name for each.")
    return result


def from_columns(
    columns: Sequence[Factor], names: Sequence[str], coding: Coding, index: Any = None
) -> Votes:
    """Votes from one factor for each source."""
    codes = np.array([coding.encode(column) for column in columns]).T.copy()
    return Votes(coding.classes, tuple(names), True, len(codes), coding.abstain, codes, index=index)


def _masses(probabilities: Any, classes: Any) -> np.ndarray:
    if (read := read_frame(probabilities)) is None:
        return np.asarray(probabilities, float)
    from wsal_jax._host.features import as_features

    names = None if classes is None else column_names(stated_coding(classes).classes.tolist())
    like = (len(names), names) if names and not set(names).isdisjoint(read[1] or ()) else None
    return as_features(probabilities, like=like, finite=False)[0].astype(float)


def _answer_columns(data: Any) -> tuple[dict[str, Factor], bool]:
    """A factor for each source by name, and whether the user gave the names."""
    if columns := factorize_frame(data, np.inf):
        return columns, True
    cells, name = as_array(data), getattr(data, "name", None)
    cells = cells[:, None] if cells.ndim == 1 else cells
    if cells.ndim != 2 or not cells.shape[1]:
        raise ValueError(f"answers need a column for each source, not shape {cells.shape}.")
    names = source_names([name] if name else None, cells.shape[1])
    return {
        own: factorize(column, lambda row, own=own: f"row {row}, source {own!r}", np.inf)
        for own, column in zip(names, cells.T, strict=True)
    }, bool(name)


def _set_mask(sets: Any, classes: Any, sources: Any) -> tuple[np.ndarray, np.ndarray]:
    widths = {len(row) for row in sets}
    if len(widths) != 1:
        raise ValueError(f"every row needs one cell for each source, not {brief(sorted(widths))}.")
    names = source_names(sources, widths.pop())
    members = [
        (i, j, label)
        for i, row in enumerate(sets)
        for j, cell in enumerate(row)
        for label in (cell if isinstance(cell, _SETS) else [cell])
    ]
    rows, columns, labels = np.array(members, dtype=object).reshape(-1, 3).T
    factor = factorize(labels, lambda i: f"row {rows[i]}, source {names[columns[i]]!r}")
    coding = find_coding([factor], classes)
    # An abstention has code -1, so it lands in a spare last column.
    mask = np.zeros((len(sets), len(names), len(coding.classes) + 1), bool)
    mask[rows.astype(int), columns.astype(int), coding.encode(factor)] = True
    return mask[:, :, :-1], coding.classes
