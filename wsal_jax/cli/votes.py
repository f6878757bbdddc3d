"""Columns of votes: labels, labels with a confidence, or a probability for each class."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from wsal_jax._host.alignment import brief
from wsal_jax.cli.columns import find_column, named, tidy
from wsal_jax.cli.content import MISSING, number, read_frame, read_numbers
from wsal_jax.cli.labels import parse_label, read_factor
from wsal_jax.cli.table import Table
from wsal_jax.labeling import Votes, apply
from wsal_jax.labeling.coding import Coding
from wsal_jax.labeling.factors import Factor
from wsal_jax.labeling.rule_files import read_rules, rule_from_record, rule_record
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

    @classmethod
    def of_sources(
        cls, table: Table, sources: Sequence[str], classes: Sequence[Any]
    ) -> "VoteColumns":
        """The columns of a fitted model's sources, whatever this table's cells look like."""
        names = {table.name(j): j for j in range(len(table.names))}
        parts = {j: _split(name, classes) for name, j in names.items()}
        known, hard, soft = {tidy(str(label)) for label in classes}, {}, {}
        for source in sources:
            own = [j for j, (a, b) in parts.items() if tidy(a) == tidy(source) and tidy(b) in known]
            if own and named(table, source) is None:
                soft[source] = {j: parse_label(parts[j][1]) for j in own}
            else:
                hard[source] = read_factor(table, find_column(table, source), has_classes=True)
        confidence = {n: j for n, j in _confidence_columns(names).items() if n in hard}
        return cls(table, hard, confidence, soft)

    @classmethod
    def of_rules(cls, table: Table, path: Path, text: Sequence[int]) -> "VoteColumns":
        """The votes of a file's rules. One that names no column reads the `text` columns."""
        hard, read = {}, cache(partial(_texts, table))
        for rule in read_rules(path):
            record = rule_record(rule) or {}
            column = record.pop("column", None)
            if column is None and not text:
                raise ValueError(f"the rule {rule.name!r} names no column. Pass --text.")
            cells = read(*(text if column is None else [find_column(table, str(column))]))
            fired = apply([rule_from_record(record)], cells, classes=[rule.label]).to_dense() >= 0
            labels = {0: None, 1: parse_label(str(rule.label))}
            hard[rule.name] = Factor(
                fired[:, 0].astype(int), labels, partial(_rule_place, rule.name)
            )
        return cls(table, hard, {}, {})

    @property
    def factors(self) -> list[Factor]:
        """All that names a class: the hard votes, then the names of each soft source's columns."""
        return [*self.hard.values(), *map(self._class_names, self.soft.values())]

    def build(self, coding: Coding, codes: Sequence[np.ndarray]) -> Votes:
        """The votes, given the codes of `factors`."""
        n_rows, n_hard = len(self.table), len(self.hard)
        matrix: np.ndarray = np.array(codes[:n_hard], coding.dtype).reshape(n_hard, n_rows).T.copy()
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


def _texts(table: Table, *columns: int) -> list[str]:
    frame = read_frame(table, dict.fromkeys(columns, "text"))
    return list(map("\n".join, frame.itertuples(index=False)))


def _rule_place(name: str, row: int) -> str:
    return f"the rule {name!r}"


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
