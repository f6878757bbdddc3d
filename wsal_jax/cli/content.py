"""Read cells as numbers, and columns as the frame that a model learns from."""

import json
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from wsal_jax._host.extras import require
from wsal_jax.cli.columns import tidy
from wsal_jax.cli.table import Table, as_text, pa, unguarded

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "<na>"}
"""Words that stand for no value, where they can be no class or category."""

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_GROUPED = re.compile(
    r"[+-]?[1-9]\d{0,2}(?P<gap>[,. '])\d{3}((?P=gap)\d{3})*((?!(?P=gap))[.,]\d+)?"
)
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_LOCAL_DATE = re.compile(r"(\d{1,4}[./]\d\d?[./]|\d\d?[ -](\d\d?|[^\W\d]{3,9})[ -])\d{2,4}\b.*")
# Amounts as people write them, such as $1,200, 12 % or (3.5).
_AMOUNT = re.compile(r"[(+\-−]*[$€£¥]? ?[+\-−]?[.,]?\d[\d.,'\s\uff0e]*[$€£¥%]?\)?")  # noqa: RUF001
_BOOLEANS = {"false": 0.0, "true": 1.0}


def number(cell: str) -> float | None:
    """The finite number that a cell spells, with a point or a comma before its decimals."""
    if not _NUMBER.fullmatch(cell):
        return None
    return value if math.isfinite(value := float(cell.replace(",", "."))) else None


def read_numbers(table: Table, column: int) -> np.ndarray:
    """A column as floats, with NaN where a cell is empty. Any other word is an error."""
    own = table.columns[column]
    if not isinstance(own, list) and pa.types.is_floating(own.type):
        values = own.to_numpy(zero_copy_only=False).astype(float)
        if not np.isinf(values).any():
            return values
    cells, index = table.distinct(column)
    cells = [unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-") for cell in cells]
    mark, gaps = _number_style(cells)
    parsed = [_value(cell, mark, gaps) for cell in cells]
    if None in parsed:
        raise _unreadable(table, column, index == parsed.index(None), "a number such as 1234.5")
    return np.array(parsed, float)[index]


def read_frame(
    table: Table,
    kinds: Mapping[int, str | None],
    categories: Mapping[int, Sequence[str]] | None = None,
    names: Sequence[str] | None = None,
) -> Any:
    """A pandas frame of some columns, each read as its kind, or as what its cells spell.

    Args:
        kinds: for each column "text", "number", "vector", another kind of `Featurizer`, or None.
        categories: a fitted model's spelling of a column's categories.
        names: a fitted model's names for the columns.
    """
    names = names or [table.name(j) or f"column{j}" for j in kinds]
    for name in (name for at, name in enumerate(names) if name in names[:at]):
        raise ValueError(f"two columns are called {name!r}. Rename one.")
    columns = [
        _read(table, j, kind or _spelled_kind(table, j), (categories or {}).get(j, ()))
        for j, kind in kinds.items()
    ]
    return require("pandas", "cli").DataFrame(dict(zip(names, columns, strict=True)))


def _read(table: Table, column: int, kind: str, categories: Sequence[str]) -> Any:
    if kind == "text":
        return list(map(unguarded, as_text(table.columns[column]).fill_null("").to_pylist()))
    if kind == "number":
        return read_numbers(table, column)
    return _vectors(table, column) if kind == "vector" else _words(table, column, categories)


def _spelled_kind(table: Table, column: int) -> str:
    """Numbers if most distinct cells look so, which makes a stray word among them an error."""
    cells = [cell for cell in table.distinct(column)[0][:1000] if cell.lower() not in MISSING]
    if cells and re.fullmatch(r"\[[-+\d\s.,eE]+\]", cells[0]):
        return "vector"
    if 2 * sum(bool(_LOCAL_DATE.fullmatch(cell)) for cell in cells) > len(cells):
        raise _unreadable(table, column, table.is_filled(column), "dates such as 2024-01-31")
    n_numbers = sum(
        bool(_NUMBER.fullmatch(cell) or _AMOUNT.fullmatch(cell)) or cell.lower() in _BOOLEANS
        for cell in cells
    )
    return "number" if 2 * n_numbers > len(cells) else "category"


def _value(cell: str, mark: str, gaps: set[str]) -> float | None:
    if gaps and (grouped := _GROUPED.fullmatch(cell)) and grouped["gap"] in gaps:
        cell = cell.replace(grouped["gap"], "")
    if ("," if mark == "." else ".") not in cell and (value := number(cell)) is not None:
        return value
    return math.nan if cell.lower() in MISSING else _BOOLEANS.get(cell.lower())


def _number_style(cells: list[str]) -> tuple[str, set[str]]:
    """A column's decimal mark and its separators of thousands, from cells that leave no doubt."""
    clear = [cell for cell in cells if not _AMBIGUOUS.fullmatch(cell)]
    gaps = {found["gap"] for found in map(_GROUPED.fullmatch, clear) if found}
    has_commas = "," not in gaps and any("," in cell for cell in clear)
    has_points = "." not in gaps and any("." in cell for cell in cells)
    mark = "," if (has_commas or "." in gaps) and not has_points and "," not in gaps else "."
    return mark, gaps - {mark}


def _words(table: Table, column: int, known: Sequence[str]) -> np.ndarray:
    """Each word in one spelling, the model's or else the commonest, and None where empty."""
    cells, index = table.distinct(column)
    cells, counts = list(map(unguarded, cells)), np.bincount(index).tolist()
    ranked = [*known, *(cell for _, cell in sorted(zip(counts, cells, strict=True), reverse=True))]
    best = {tidy(cell): cell for cell in reversed(ranked)}
    # Codes and formulas keep their case: Co is not CO, nor c1ccccc1 C1CCCCC1.
    exact = {*known, *(cell for cell in cells if len(cell) <= 2 or re.search(r"\d", cell))}
    spelled = [cell if cell in exact else best[tidy(cell)] for cell in cells]
    return np.array([cell or None for cell in spelled], object)[index]


def _vectors(table: Table, column: int) -> list[np.ndarray | None]:
    vectors: list[np.ndarray | None] = []
    for row, cell in enumerate(table.text(column).to_pylist()):
        try:
            vectors.append(np.array(json.loads(cell), float) if cell else None)
        except ValueError, TypeError:
            at = np.arange(len(table)) == row
            raise _unreadable(table, column, at, "a list of numbers such as [0.5, 2]") from None
    return vectors


def _unreadable(table: Table, column: int, is_bad: np.ndarray, needed: str) -> ValueError:
    row = int(is_bad.argmax())
    return ValueError(
        f"{table.place(row, column)} holds {table.cell(row, column)[:40]!r}, where the column "
        f"needs {needed}. Correct the cell, empty it, or leave the column out."
    )
