"""A table in memory, with every cell as its file holds it."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from wsal_jax._host.extras import require

pa: Any = require("pyarrow", "cli")
pc: Any = require("pyarrow.compute", "cli")

FORMULA = r"^\s*[=+@-]\s*\S"
"""Text that a spreadsheet would run. In a text file it is guarded by a leading quote."""

Column = Any
"""An Arrow array, or a list where the format lets a column mix types (JSON, workbooks)."""


@dataclass(frozen=True)
class Table:
    """Rows of a file. Columns are known by position, since names may repeat or be blank.

    Attributes:
        numbers: each row's number in the file, as a spreadsheet shows it.
        is_grid: whether the file is text or a workbook, where empty rows may be layout.
        extras: what else the file holds (titles, comments, other sheets), each in words.
        uncomputed: for a column with formulas that hold no result, the first such row's number.
        origin: what the format needs to write the table back as it was.
    """

    path: Path
    names: list[str]
    columns: list[Column]
    numbers: np.ndarray
    is_grid: bool = False
    extras: tuple[str, ...] = ()
    uncomputed: Mapping[int, int] = field(default_factory=dict)
    origin: Any = None

    def __len__(self) -> int:
        return len(self.numbers)

    def name(self, column: int) -> str:
        return self.names[column].strip()

    def text(self, column: int) -> Column:
        """A column's cells as text without outer spaces. An empty cell is the empty string."""
        return pc.utf8_trim_whitespace(as_text(self.columns[column])).fill_null("")

    def distinct(self, column: int) -> tuple[list[str], np.ndarray]:
        """A column's distinct texts, and each row's position among them."""
        coded = self.text(column).dictionary_encode()
        return coded.dictionary.to_pylist(), coded.indices.to_numpy()

    def is_filled(self, column: int) -> np.ndarray:
        return pc.binary_length(self.text(column)).to_numpy() > 0

    def cell(self, row: int | np.integer, column: int) -> str:
        """One cell as text."""
        return (as_text(self.columns[column][row : row + 1])[0].as_py() or "").strip()

    def place(self, row: int | np.integer, column: int) -> str:
        """Where a cell is, for a message."""
        return f"row {self.numbers[row]}, column {self.name(column)!r}"

    def take(self, rows: np.ndarray) -> "Table":
        columns = [take(column, rows) for column in self.columns]
        return replace(self, columns=columns, numbers=self.numbers[rows])


@dataclass(frozen=True)
class Output:
    """A table without its `dropped` columns, followed by the `added` ones."""

    table: Table
    dropped: Sequence[int]
    added: Mapping[str, Column]

    @property
    def kept(self) -> list[int]:
        return [j for j in range(len(self.table.names)) if j not in self.dropped]

    @property
    def names(self) -> list[str]:
        return [*(self.table.names[j] for j in self.kept), *self.added]

    @property
    def columns(self) -> list[Column]:
        return [*(self.table.columns[j] for j in self.kept), *self.added.values()]

    def keys(self) -> list[str]:
        """The names, for a format in which each must be its own."""
        names = [name or f"column{j}" for j, name in enumerate(self.names)]
        for name in (name for j, name in enumerate(names) if name in names[:j]):
            raise ValueError(f"two columns are called {name!r}. Rename one, or write a CSV file.")
        return names


def join(parts: Sequence[Table]) -> Table:
    """One table of the batches in which a file was read."""
    columns = [_joined(pieces) for pieces in zip(*(part.columns for part in parts), strict=True)]
    numbers = np.concatenate([part.numbers for part in parts])
    return replace(parts[0], columns=columns, numbers=numbers)


def _joined(pieces: Sequence[Column]) -> Column:
    if isinstance(pieces[0], list):
        return [cell for piece in pieces for cell in piece]
    return pa.chunked_array(pieces)


def take(column: Column, rows: np.ndarray) -> Column:
    return [column[row] for row in rows] if isinstance(column, list) else column.take(rows)


def as_values(column: Column) -> list[Any]:
    return column if isinstance(column, list) else column.to_pylist()


def as_text(column: Column) -> Column:
    """Each cell as it would stand in a text file, or null where it is empty."""
    if isinstance(column, list) or not _casts_to_text(column.type):
        return texts(map(spell, as_values(column)))
    column = column.cast(pa.large_string())
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def texts(cells: Iterable[str | None]) -> Column:
    return pa.array(list(cells), pa.large_string())


def spell(cell: Any) -> str | None:
    """One value as text. Booleans, lists and records are spelled as in JSON."""
    if isinstance(cell, bool | list | tuple | dict):
        cell = json.dumps(cell, ensure_ascii=False, default=str)
    return None if cell is None else str(cell).encode(errors="backslashreplace").decode()


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and re.match(FORMULA, cell[1:]) else cell


def _casts_to_text(kind: Any) -> bool:
    """Arrow spells a duration as a bare number, and has no spelling for nested values or bytes."""
    types = pa.types
    if types.is_dictionary(kind):
        return _casts_to_text(kind.value_type)
    is_plain = types.is_primitive(kind) and not types.is_duration(kind)
    return is_plain or types.is_string(kind) or types.is_large_string(kind)
