"""Columns of votes: labels, labels with a confidence, or a probability for each class."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wsal_jax._host.alignment import brief
from wsal_jax.cli.columns import tidy
from wsal_jax.cli.content import MISSING, number, read_numbers
from wsal_jax.cli.labels import parse_label, read_factor
from wsal_jax.cli.table import Table
from wsal_jax.labeling import Votes
from wsal_jax.labeling.coding import Coding
from wsal_jax.labeling.factors import Factor
from wsal_jax.labeling.votes import source_names

_JOINT = "[_:. ]"
_CONFIDENCE = re.compile(rf"(.+){_JOINT}conf(idence)?")
_SLACK = 0.02


@dataclass(frozen=True)
class VoteColumns:
    """A table's columns of votes, by their kind.

    Attributes:
        hard: each source's labels.
        confidence: for some of those sources, the column that says how sure each label is.
        soft: for each other source, its columns of probabilities, with the class of each.
    """

    table: Table
    hard: dict[str, Factor]
    confidence: dict[str, int]
    soft: dict[str, dict[int, Any]]

    @classmethod
    def read(
        cls, table: Table, columns: Sequence[int], classes: Sequence[Any] | None
    ) -> "VoteColumns":
        names = source_names(map(table.name, columns), len(columns))
        confidence = _confidence_columns(dict(zip(names, columns, strict=True)))
        rest = [j for j in columns if j not in confidence.values()]
        soft = _probability_columns(table, rest, classes)
        rest = [j for j in rest if not any(j in own for own in soft.values())]
        hard = {table.name(j): read_factor(table, j, classes is not None) for j in rest}
        return cls(table, hard, confidence, soft)

    def plus(self, votes: Votes) -> "VoteColumns":
        """With the votes of rules as further sources."""
        names = source_names([*self.hard, *votes.sources], len(self.hard) + len(votes.sources))
        values = dict(enumerate([None, *(parse_label(str(c)) for c in votes.classes.tolist())]))
        factors = [
            Factor(codes + 1, {key: values[key] for key in np.unique(codes + 1).tolist()}, place)
            for name, codes in zip(votes.sources, votes.to_dense().T.astype(int), strict=True)
            for place in [lambda row, name=name: f"the rule {name!r}"]
        ]
        return replace(self, hard=dict(zip(names, [*self.hard.values(), *factors], strict=True)))

    @property
    def factors(self) -> list[Factor]:
        """All that names a class: the hard votes, then the names of each soft source's columns."""
        return [*self.hard.values(), *map(self._class_names, self.soft.values())]

    def build(self, coding: Coding, codes: Sequence[np.ndarray]) -> Votes:
        """The votes, given the codes of `factors`."""
        n_rows, n_hard = len(self.table), len(self.hard)
        matrix = np.array(codes[:n_hard], coding.dtype).reshape(n_hard, n_rows).T.copy()
        votes = Votes(coding.classes, tuple(self.hard), True, n_rows, coding.abstain, matrix)
        if self.confidence:
            votes = self._with_confidence(votes)
        if not self.soft:
            return votes
        mass = np.zeros((n_rows, n_hard + len(self.soft), len(coding.classes)))
        entries = votes.to_entries()
        mass[entries[:3]] = 1 if entries.mass is None else entries.mass
        for at, (columns, own) in enumerate(zip(self.soft.values(), codes[n_hard:], strict=True)):
            mass[:, n_hard + at] = self._probabilities(list(columns), own, len(coding.classes))
        return Votes.from_soft(mass, classes=coding.classes, sources=[*self.hard, *self.soft])

    def _class_names(self, columns: dict[int, Any]) -> Factor:
        names = list(map(self.table.name, columns))
        values = dict(enumerate(columns.values()))
        return Factor(np.arange(len(names)), values, lambda at: f"the name of column {names[at]!r}")

    def _with_confidence(self, votes: Votes) -> Votes:
        stated = np.full(votes.shape, np.nan)
        for name, j in self.confidence.items():
            stated[:, votes.sources.index(name)] = self._shares(j)
        answers = np.array([*votes.classes.tolist(), None], object)[votes.to_dense()]
        read = Votes.from_answers(answers, votes.classes, stated)
        return replace(read, sources=votes.sources, named=True, abstain=votes.abstain)

    def _shares(self, column: int) -> np.ndarray:
        values = read_numbers(self.table, column)
        for row in np.flatnonzero((values < 0) | (values > 1))[:1]:
            raise ValueError(
                f"{self.table.place(row, column)} holds {values[row]:g}, where the column needs a "
                "probability from 0 to 1. Correct it."
            )
        return values

    def _probabilities(self, columns: list[int], codes: np.ndarray, n_classes: int) -> np.ndarray:
        """One source's (rows, classes). If one class has no column, it gets the rest."""
        given = np.column_stack([self._shares(j) for j in columns])
        is_silent = np.isnan(given).all(axis=1)
        mass = np.zeros((len(given), n_classes))
        mass[:, codes] = np.nan_to_num(given)
        if len(rest := np.setdiff1d(np.arange(n_classes), codes)) == 1:
            mass[~is_silent, rest[0]] = (1 - mass[~is_silent].sum(axis=1)).clip(0)
        totals = mass.sum(axis=1)
        for row in np.flatnonzero((abs(totals - 1) > _SLACK) & (totals > 0))[:1]:
            raise ValueError(
                f"in row {self.table.numbers[row]}, {brief(list(map(self.table.name, columns)))} "
                f"sum to {totals[row]:.3g}, not 1. Columns of probabilities are named "
                "SOURCE_CLASS, such as gpt_spam and gpt_ham; with --classes, one may be left out."
            )
        return mass


def _confidence_columns(columns: dict[str, int]) -> dict[str, int]:
    sources = {tidy(name): name for name in columns}
    found = {j: _CONFIDENCE.fullmatch(tidy(name)) for name, j in columns.items()}
    return {sources[own[1]]: j for j, own in found.items() if own and own[1] in sources}


def _probability_columns(
    table: Table, columns: Sequence[int], classes: Sequence[Any] | None
) -> dict[str, dict[int, Any]]:
    """Columns named SOURCE_CLASS that hold numbers, if one of that source's holds fractions."""
    groups: dict[str, dict[int, Any]] = {}
    fractions: dict[str, bool] = {}
    for j in columns:
        if (share := _share_of_fractions(table, j, classes)) is not None:
            source, label = _split(table.name(j), classes)
            if share > 0.1 and not source:
                raise ValueError(
                    f"column {table.name(j)!r} holds probabilities. Name it for its source and "
                    f"class, such as {table.name(j)}_spam, or list the classes with --classes."
                )
            groups.setdefault(source, {})[j] = parse_label(label)
            fractions[source] = fractions.get(source, False) or share > 0.1
    return {source: own for source, own in groups.items() if fractions[source]}


def _share_of_fractions(table: Table, column: int, classes: Sequence[Any] | None) -> float | None:
    """Of the filled cells, the share between 0 and 1 that are no class. None if any is a word."""
    cells, index = table.distinct(column)
    is_filled = np.array([cell.lower() not in MISSING for cell in cells])
    values = np.array(list(map(number, cells)), float)
    if np.isnan(values[is_filled]).any() or not is_filled.any():
        return None
    is_fraction = (values > 0) & (values < 1) & np.array([v not in (classes or ()) for v in values])
    counts = np.bincount(index)
    return counts[is_fraction].sum() / counts[is_filled].sum() * (counts[is_fraction].sum() > 1)


def _split(name: str, classes: Sequence[Any] | None) -> tuple[str, str]:
    """A column's source and class. The longest stated class wins, or else the last word."""
    stated = [re.escape(str(label)) for label in classes or ()]
    found = stated and re.fullmatch(rf"(.+?){_JOINT}({'|'.join(stated)})", name, re.IGNORECASE)
    found = found or re.fullmatch(rf"(.+){_JOINT}(.+)", name)
    return (found[1], found[2]) if found else ("", name)
