"""Excel workbooks, through openpyxl. Results are added to the input's own workbook."""

import math
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import chain, count, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wsal_jax._host.extras import require
from wsal_jax.cli.formats.common import HEAD, Reading, count_held, find_header
from wsal_jax.cli.table import Output, Table, as_values, spell

openpyxl = require("openpyxl", "cli")

_MOST_ROWS, _LONGEST_TEXT, _EXACT_BELOW = 1_048_576, 32_767, 10**15
# XML cannot hold these characters, so a workbook spells them _xHHHH_.
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class Sheet(NamedTuple):
    """Where a table stands in its workbook."""

    title: str
    header: int


def read(path: Path, how: Reading) -> Iterator[Table]:
    # One load gives formulas and comments, and the other what each formula last came to.
    book = _load(path)
    sheet = _choose_sheet(book, path, how)
    with closing(_load(path, data_only=True, read_only=True)) as computed:
        results = computed[sheet.title]
        results.reset_dimensions()  # some programs state them wrongly
        grid, uncomputed = _grid(results, sheet)
    if not grid:
        return
    start = find_header(_spelled(grid[:HEAD]), how.wanted)
    (names,) = _spelled(grid[start : start + 1])
    columns = [[row[j] for row in grid[start + 1 :]] for j in range(len(names))]
    origin = Sheet(sheet.title, start + 1)
    extras = tuple(_extras(book, origin))
    lacking = {j: number for number, j in reversed(uncomputed) if number > origin.header}
    numbers = np.arange(start + 1, len(grid)) + 1
    yield Table(path, names, columns, numbers, True, extras, lacking, origin)


def write(draft: Path, path: Path, outputs: Iterable[Output], how: Reading) -> None:
    outputs = iter(outputs)
    first = next(outputs)
    if isinstance(first.table.origin, Sheet):
        book = _load(first.table.path, rich_text=True)
        _add_results(book[first.table.origin.title], first)
    else:
        book = openpyxl.Workbook()
        _fill(book.active, first.names, chain([first], outputs))
    with draft.open("wb") as file:
        book.save(file)


def _load(path: Path, **options: bool) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about styles and extensions, not cells
        try:
            return openpyxl.load_workbook(path, **options)
        except (KeyError, SyntaxError, TypeError) as error:
            raise ValueError(f"{path} is damaged, or not a workbook: {error}") from None


def _choose_sheet(book: Any, path: Path, how: Reading) -> Any:
    """The sheet that was named, or else the first with the wanted columns."""
    sheets = [sheet for sheet in book.worksheets if how.sheet in (None, sheet.title)]
    if not sheets:
        raise ValueError(f"{path} has no sheet {how.sheet!r}, only {book.sheetnames}.")

    def rank(sheet: Any) -> tuple[int, bool]:
        rows = _spelled(islice(sheet.values, HEAD))
        held = max((count_held(row, how.wanted) for row in rows), default=0)
        return held, sheet.sheet_state == "visible"

    return max(sheets, key=rank)


def _spelled(rows: Iterable[Iterable[Any]]) -> list[list[str]]:
    return [[spell(cell) or "" for cell in row] for row in rows]


def _grid(results: Any, formulas: Any) -> tuple[list[list[Any]], list[tuple[int, int]]]:
    """The values out to the last filled row and column, and the formulas that hold no result."""
    filled, uncomputed = {}, []
    for number, row in enumerate(results.iter_rows(), 1):
        for j, cell in enumerate(row):
            if isinstance(cell.value, str):
                filled[number, j] = openpyxl.utils.escape.unescape(cell.value)
            elif cell.value is not None:
                filled[number, j] = cell.value
            elif cell.data_type == "n" and (own := formulas.cell(number, j + 1)).data_type == "f":
                filled[number, j] = getattr(own.value, "text", own.value)
                uncomputed.append((number, j))
    height = max((number for number, _ in filled), default=0)
    width = max((j + 1 for _, j in filled), default=0)
    return [[filled.get((i + 1, j)) for j in range(width)] for i in range(height)], uncomputed


def _extras(book: Any, table: Sheet) -> Iterator[str]:
    for sheet in book.worksheets:
        for cell in chain.from_iterable(sheet.iter_rows()):
            if cell.comment:
                yield f"the comment {cell.comment.text!r} on sheet {sheet.title!r}"
            if cell.value is not None and (sheet.title != table.title or cell.row < table.header):
                value = getattr(cell.value, "text", cell.value)
                yield f"{value!r} in cell {cell.coordinate} of sheet {sheet.title!r}"


def _fill(sheet: Any, names: list[str], outputs: Iterable[Output]) -> None:
    rows = (row for own in outputs for row in zip(*map(as_values, own.columns), strict=True))
    for number, row in enumerate(chain([names], rows), 1):
        if number > _MOST_ROWS:
            raise ValueError(f"a sheet holds {_MOST_ROWS:,} rows at most. Write a CSV file.")
        for j, value in enumerate(row, 1):
            if value is not None:
                _put(sheet.cell(number, j), value)
    sheet.freeze_panes = "A2"


def _add_results(sheet: Any, output: Output) -> None:
    """Write only the results' cells. No column moves, so the user's formulas stay right."""
    table, header = output.table, output.table.origin.header
    numbers = [header, *table.numbers.tolist()]
    slots = {table.name(j): j + 1 for j in output.dropped}
    new_slots = count(len(table.names) + 1)
    stale = {name: [None] * len(table) for name in slots}
    for name, column in (stale | dict(output.added)).items():
        slot = slots.get(name) or next(new_slots)
        for number, value in zip(numbers, [name, *as_values(column)], strict=True):
            _put(sheet.cell(number, slot), value)
    _widen_filters(sheet, header, len(table.names), next(new_slots) - 1)


def _widen_filters(sheet: Any, header: int, old_end: int, new_end: int) -> None:
    """Bring new columns into a filter or table, or sorting it would part them from their rows."""
    tables = list(sheet.tables.values())
    for area in filter(None, [sheet.auto_filter, *tables, *(own.autoFilter for own in tables)]):
        cells = openpyxl.worksheet.cell_range.CellRange(area.ref)
        if (cells.min_row, cells.max_col) != (header, old_end):
            continue
        cells.expand(right=new_end - old_end)
        area.ref = cells.coord
        for j in range(old_end + 1, new_end + 1) if hasattr(area, "tableColumns") else ():
            key, name = max(own.id for own in area.tableColumns) + 1, sheet.cell(header, j).value
            area.tableColumns.append(openpyxl.worksheet.table.TableColumn(id=key, name=name))


def _put(cell: Any, value: Any) -> None:
    """Set a cell. Text stays text even if it starts with "=", and a long id keeps its digits."""
    if isinstance(value, float) and math.isnan(value):
        value = None
    if value is None or _fits_a_cell(value):
        cell.value = value
        return
    text = _UNWRITABLE.sub(lambda match: f"_x{ord(match[0]):04X}_", spell(value) or "")
    if len(text) > _LONGEST_TEXT:
        raise ValueError(
            f"cell {cell.coordinate} would hold {len(text):,} characters, and a workbook's limit "
            f"is {_LONGEST_TEXT:,}. Write a CSV file."
        )
    cell.value = text
    cell.data_type = "s"


def _fits_a_cell(value: Any) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, int | Decimal):
        return -_EXACT_BELOW < value < _EXACT_BELOW and len(Decimal(value).as_tuple().digits) <= 15
    return isinstance(value, date | time | timedelta) and getattr(value, "tzinfo", None) is None
