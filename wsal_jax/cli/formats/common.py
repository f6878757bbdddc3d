"""What the formats share: the options for reading, text files, and where the header stands."""

import codecs
import gzip
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from wsal_jax.cli.columns import matches

HEAD = 100
"""The header stands among this many first rows."""
BATCH = 20_000


class Reading(NamedTuple):
    """How to read a table. The header is the first row in which every `wanted` pattern matches."""

    wanted: Sequence[str] = ()
    encoding: str | None = None
    sheet: str | None = None
    quotes: bool = True


def suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def open_text(path: Path, encoding: str | None) -> IO[str]:
    """A text file to read. One that opens with UTF-8's byte-order mark has stated its encoding."""
    with _opener(path)(path, "rb") as file:
        is_utf8 = encoding is None or file.read(3) == codecs.BOM_UTF8
    return _opener(path)(path, "rt", encoding="utf-8-sig" if is_utf8 else encoding, newline="")


def create_text(draft: Path, path: Path, encoding: str = "utf-8") -> IO[str]:
    """A text file to write at `draft`, compressed if the name of `path` says so."""
    # Half an emoji, from a JSON text that was cut short, goes back as the escape that it was.
    return _opener(path)(draft, "wt", encoding=encoding, errors="backslashreplace", newline="")


def _opener(path: Path) -> Any:
    return gzip.open if path.suffix.lower() == ".gz" else open


def count_held(row: Sequence[str], wanted: Sequence[str]) -> int:
    """How many of the wanted patterns match a cell of the row."""
    names = {j: cell.strip() for j, cell in enumerate(row) if cell.strip()}
    return sum(bool(matches(names, pattern)) for pattern in wanted)


def find_header(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> int:
    """The first row that holds the wanted columns, or else most of them, for the error to show.

    A row of one cell comes last, since a title may match a pattern.
    """

    def rank(i: int) -> tuple[int, int]:
        return count_held(rows[i], wanted), min(2, sum(bool(cell.strip()) for cell in rows[i]))

    return max(range(len(rows)), key=rank)


def batched(items: Iterable[Any]) -> Iterator[list[Any]]:
    items = iter(items)
    return iter(lambda: list(islice(items, BATCH)), [])
