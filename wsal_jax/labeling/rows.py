"""The user's data as labeling functions see it: as rows, or as columns of text."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from types import SimpleNamespace
from typing import Any

from wsal_jax._host.alignment import brief
from wsal_jax.labeling.factors import plain


class Row(SimpleNamespace, Mapping):
    """A row whose cells are both `row.text` and `row["text"]`."""

    def __getitem__(self, column: Any) -> Any:
        return self.__dict__[column]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.__dict__)

    def __len__(self) -> int:
        return len(self.__dict__)


class Batch:
    """Consecutive rows of a data frame, list or array. Each view is built once, when needed."""

    def __init__(self, data: Any, start: int = 0) -> None:
        import narwhals as nw

        if isinstance(data, str | bytes | Mapping | set):
            raise ValueError(
                f"data must be a data frame, list or array of rows, not a {type(data).__name__}."
            )
        if hasattr(data, "tocsr"):
            raise ValueError("rules cannot read a sparse matrix. Pass the table it was made from.")
        frame = nw.from_native(data, pass_through=True)
        frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
        self.frame = frame if isinstance(frame, nw.DataFrame) else None
        if self.frame is not None:
            data = self.frame.to_native()
        self.data: Any = data if hasattr(data, "__getitem__") else list(data)
        self.start = start
        self._texts: dict[tuple[Any, bool], list[str]] = {}

    def __len__(self) -> int:
        return len(self.data)

    def part(self, start: int, size: int) -> "Batch":
        rows = slice(start, start + size)
        if self.frame is not None:
            return Batch(self.frame[rows].to_native(), self.start + start)
        return Batch(getattr(self.data, "iloc", self.data)[rows], self.start + start)

    @cached_property
    def rows(self) -> list[Any]:
        """A `Row` for each row of a frame and each dict; other items as they are."""
        if self.frame is None:
            return [_row(item) if type(item) is dict else item for item in self.data]
        names = self.frame.columns
        columns = [column.to_list() for column in self.frame.iter_columns()]
        return [_row(zip(names, cells, strict=True)) for cells in zip(*columns, strict=True)]

    @cached_property
    def snorkel_rows(self) -> list[Any]:
        """Rows as Snorkel's appliers pass them: a Series for each row of a pandas frame."""
        if hasattr(self.data, "iterrows"):
            return [row for _, row in self.data.iterrows()]
        return list(self.data) if self.frame is None else self.rows

    def texts(self, column: Any, folded: bool) -> list[str]:
        """A column's strings, with "" for missing ones, and without case if `folded`."""
        if (column, folded) not in self._texts:
            self._texts[column, folded] = (
                list(map(str.casefold, self.texts(column, False)))
                if folded
                else [cell if type(cell) is str else _text(cell) for cell in self._cells(column)]
            )
        return self._texts[column, folded]

    def _cells(self, column: Any) -> list[Any]:
        if self.frame is None:
            return [_cell(item, column) for item in self.data]
        if column not in self.frame.columns:
            raise ValueError(f"no column {column!r} among {brief(self.frame.columns)}; set column=")
        return self.frame.get_column(column).to_list()


def _row(cells: Any) -> Row:
    row = Row()
    row.__dict__.update(cells)
    return row


def _cell(item: Any, column: Any) -> Any:
    if isinstance(item, str):
        return item
    if isinstance(column, str) and not isinstance(item, Mapping) and hasattr(item, column):
        return getattr(item, column)
    return item[column] if hasattr(item, "__getitem__") or plain(item) is not None else None


def _text(cell: Any) -> str:
    return "" if plain(cell) is None else str(cell)
