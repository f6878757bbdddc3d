"""Rows of a spreadsheet that are not data: empty ones, repeated headers and totals."""

import re
from collections.abc import Sequence

import numpy as np

from wsal_jax.cli.content import number
from wsal_jax.cli.table import Table, pc

_TOTAL = re.compile(r"((grand|sub)[ -]?)?totals?:?|sum:?|average:?|mean:?", re.IGNORECASE)
_FOOT = 3


def data_rows(table: Table, used: Sequence[int], keep_empty: bool) -> Table:
    """The table without its empty rows. A row that would pass for data in `used` is an error."""
    if not table.is_grid:
        return table
    _refuse_repeated_header(table)
    if not len(rows := filled_rows(table)):
        raise ValueError(f"{table.path} has no rows below a header.")
    _refuse_totals(table, used, rows[-_FOOT:])
    if keep_empty or len(rows) == len(table):
        return table
    print(f"Left out {len(table) - len(rows):,} empty rows.")
    return table.take(rows)


def filled_rows(table: Table, columns: Sequence[int] | None = None) -> np.ndarray:
    """The rows with a filled cell in these columns, or in any."""
    is_filled = np.zeros(len(table), bool)
    for j in range(len(table.names)) if columns is None else columns:
        if not is_filled.all():
            is_filled |= table.is_filled(j)
    return np.flatnonzero(is_filled)


def _refuse_repeated_header(table: Table) -> None:
    """Files that were joined end to end would turn their column names into classes."""
    is_same = np.full(len(table), len(table.names) > 1)
    for j in range(len(table.names)):
        if is_same.any():
            is_same &= np.asarray(pc.equal(table.text(j), table.name(j)))
    for row in np.flatnonzero(is_same)[:1]:
        raise ValueError(f"row {table.numbers[row]} of {table.path} repeats the header. Remove it.")


def _refuse_totals(table: Table, used: Sequence[int], last_rows: np.ndarray) -> None:
    for row in last_rows[last_rows >= _FOOT].tolist():
        cells = {j: cell for j in range(len(table.names)) if (cell := table.cell(row, j))}
        figures = {j: value for j, cell in cells.items() if (value := number(cell)) is not None}
        words = [j for j in cells if j not in figures]
        is_called_so = bool(words and _TOTAL.fullmatch(cells[words[0]]))
        if is_called_so and _is_lone(table, row, words[0]) and not set(words[1:]) & set(used):
            is_total = any(_is_lone(table, row, j) for j in figures)
        else:
            own = [j for j in used if j in cells]
            is_total = len(own) > 1 and all(_sums_up(table, row, j, figures.get(j)) for j in own)
        if is_total:
            raise ValueError(
                f"row {table.numbers[row]} of {table.path} holds totals, not data. Remove it."
            )


def _is_lone(table: Table, row: int, column: int) -> bool:
    _, index = table.distinct(column)
    return np.count_nonzero(index == index[row]) == 1


def _sums_up(table: Table, row: int, column: int, figure: float | None) -> bool:
    """Whether `figure` is the sum or the count of the cells above it, and none of their values."""
    if figure is None:
        return False
    cells, index = table.distinct(column)
    counts = np.bincount(index[:row], minlength=len(cells))
    if counts[index[row]]:
        return False
    total = counts @ np.nan_to_num(np.array([number(cell) for cell in cells], float))
    return bool(np.isclose(figure, [total, counts @ np.array(list(map(bool, cells)))]).any())
