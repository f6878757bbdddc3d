"""CSV and TSV, through the standard library's strict reader."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from wsal_jax.cli.formats.common import (
    HEAD,
    Reading,
    batched,
    create_text,
    find_header,
    open_text,
    suffix,
)
from wsal_jax.cli.table import FORMULA, Column, Output, Table, as_text, pc, texts

_SIGNED_NUMBER = r"^\s*[+-]([\d.,]+([eE][+-]?\d+)?%?|inf)\s*$"
_SEPARATORS = ",;\t|"
_LONGEST_CELL = 100_000_000
# Prose has commas, so it takes this many, evenly spread over a cell's lines, to look like rows.
_COMMAS_LIKE_ROWS = 12

Record = tuple[int, list[str]]
"""A row's number and its cells."""


def read(path: Path, how: Reading) -> Iterator[Table]:
    csv.field_size_limit(_LONGEST_CELL)
    with open_text(path, how.encoding) as file:
        head = list(islice(file, HEAD))
        if any("\0" in line for line in head[:1]):
            raise UnicodeError("its first line holds zero bytes")
        if not any(line.strip() for line in head):
            return
        dialects = [_dialect(line, path, how) for line in head]
        candidates = [next(csv.reader(head[i:], **own)) for i, own in enumerate(dialects)]
        start = find_header(candidates, how.wanted)
        titles = [" ".join(filter(None, cells)) for cells in candidates[:start]]
        extras = tuple(f"the line {title!r}" for title in titles if title.strip())
        records = _records(chain(head[start:], file), start, dialects[start], path)
        _, names = next(records)
        for count, batch in enumerate(batched(r for r in records if r[1] or len(names) == 1)):
            if count == 0 and head[start].startswith('"') and _has_row_names(batch, len(names)):
                names = ["", *names]
            numbers = np.array([number for number, _ in batch])
            yield Table(path, names, _columns(batch, len(names), path), numbers, True, extras)


def write(draft: Path, path: Path, outputs: Iterable[Output], how: Reading) -> None:
    # The mark lets the next round read this file with the same --encoding, and a spreadsheet too.
    encoding = "utf-8" if how.encoding in (None, "utf-8") else "utf-8-sig"
    with create_text(draft, path, encoding) as file:
        # The writer quotes only the line breaks of its own CRLF ending, so that is cut afterwards.
        lines = SimpleNamespace(write=lambda line: file.write(line[:-2] + "\n"))
        writer = csv.writer(lines, **_plain_dialect(_usual_separator(path), how))
        try:
            for count, output in enumerate(outputs):
                if count == 0:
                    writer.writerow(_guarded(output.names))
                columns = output.columns
                for rows in batched(range(len(output.table))):
                    cells = (_guarded(column[rows[0] : rows[-1] + 1]) for column in columns)
                    writer.writerows(zip(*cells, strict=True))
        except csv.Error:
            raise ValueError("a cell holds a tab or a line break. Drop --no-quotes.") from None


def _usual_separator(path: Path) -> str:
    return "\t" if suffix(path) == ".tsv" else ","


def _plain_dialect(separator: str, how: Reading) -> dict[str, Any]:
    return {"delimiter": separator, "quotechar": '"' if how.quotes or separator != "\t" else None}


def _dialect(line: str, path: Path, how: Reading) -> dict[str, Any]:
    """The dialect, were `line` the header. Rows below it may be ragged, so they are not asked."""
    line = line[:10_000]  # the sniffer's time can grow with the square of this
    if not set(line) & set(_SEPARATORS):
        return _plain_dialect(_usual_separator(path), how)
    sniffer = csv.Sniffer()
    sniffer.preferred = sorted(_SEPARATORS, key=line.count, reverse=True)
    found = sniffer.sniff(line, _SEPARATORS)
    return _plain_dialect(found.delimiter, how) | {"skipinitialspace": found.skipinitialspace}


def _records(
    lines: Iterable[str], skipped: int, dialect: dict[str, Any], path: Path
) -> Iterator[Record]:
    reader, done = csv.reader(lines, strict=True, **dialect), 0
    try:
        for number, cells in enumerate(reader, skipped + 1):
            if reader.line_num > done + 1 and _swallows_rows(cells, dialect["delimiter"]):
                last = skipped + reader.line_num
                raise csv.Error(f"a quoted cell takes in the rows down to line {last}")
            done = reader.line_num
            yield number, cells
    except csv.Error as error:
        other = " If this file quotes no cell, pass --no-quotes." * (dialect["delimiter"] == "\t")
        raise ValueError(
            f"cannot read line {skipped + done + 1} of {path}: {error}. A cell that opens with a "
            f"quote must end with one, and double those inside it.{other}"
        ) from None


def _swallows_rows(cells: list[str], separator: str) -> bool:
    """Whether a row's lines are each a row: a stray quote opened a cell, and another closed it."""
    counts = [line.count(separator) for line in separator.join(cells).splitlines() if line]
    least = 1 if separator == "\t" else _COMMAS_LIKE_ROWS
    return len(counts) > 1 and len(set(counts)) == 1 and sum(counts) >= least


def _has_row_names(batch: list[Record], width: int) -> bool:
    """R's write.table starts each row with its name, and gives that column no header."""
    names = {cells[0] for _, cells in batch if len(cells) == width + 1}
    return len(names) == len(batch)


def _columns(batch: list[Record], width: int, path: Path) -> list[Column]:
    """Short rows end in empty cells. Long ones may have only empty cells to spare."""
    cells: list[str] = []
    for number, row in batch:
        if len(row) != width:
            if any(cell.strip() for cell in row[width:]):
                raise ValueError(
                    f"row {number} of {path} has {len(row)} cells, and the header has {width}. "
                    "Put quotes around a cell that holds the separator."
                )
            row = (row + [""] * width)[:width]
        cells += row
    flat = texts(cells)
    flat = pc.if_else(pc.equal(flat, ""), None, flat)
    return [flat.take(np.arange(j, len(flat), width)) for j in range(width)]


def _guarded(column: Column) -> list[str | None]:
    """Cells as text, with a quote before each that a spreadsheet would run as a formula."""
    cells = as_text(column)
    starts = pc.match_substring_regex(cells, FORMULA)
    if pc.any(starts).as_py():
        runs = pc.and_not(starts, pc.match_substring_regex(cells, _SIGNED_NUMBER))
        cells = pc.if_else(runs, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)
    return cells.to_numpy(zero_copy_only=False).tolist()
