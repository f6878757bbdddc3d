"""Show a table of text cells in a terminal or a notebook."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any, ClassVar

from wsal_jax._host.extras import require

Columns = Mapping[str, Sequence[str]]

_MOST_ROWS = 200


class BySource(ABC):
    """Figures for each source: columns to index, a frame, and a table with notes below it."""

    _FLUSH_LEFT: ClassVar[int] = 1

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """The columns, for any data frame library. The first is "source"."""

    @abstractmethod
    def _cells(self) -> Columns: ...

    @abstractmethod
    def _notes(self) -> Iterable[str]: ...

    def to_frame(self) -> Any:
        """A pandas frame with a row for each source."""
        return require("pandas", "cli").DataFrame(self.to_dict()).set_index("source")

    def __getitem__(self, column: str) -> Any:
        return self.to_dict()[column]

    def __repr__(self) -> str:
        return "\n".join([text_table(self._cells(), self._FLUSH_LEFT), *self._notes()])

    def _repr_html_(self) -> str:
        return html_table(self._cells(), self._notes())


def percent(shares: Iterable[float]) -> list[str]:
    """Shares as cells, with a dash for NaN."""
    return ["-" if share != share else f"{share:.1%}" for share in shares]


def text_table(columns: Columns, left: int = 1) -> str:
    """Aligned lines, with the first `left` columns flush left and the rest flush right."""
    rows = _rows(columns)
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    specs = [f"{'<' if j < left else '>'}{width}" for j, width in enumerate(widths)]
    return "\n".join("  ".join(map(format, row, specs, strict=True)).rstrip() for row in rows)


def html_table(columns: Columns, notes: Iterable[str] = ()) -> str:
    """The table as HTML, with a paragraph below it for each note."""
    head, *body = (
        "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>"
        for i, row in enumerate(_rows(columns))
        for tag in ["td" if i else "th"]
    )
    below = "".join(f"<p>{escape(note)}</p>" for note in notes)
    return f"<table><thead>{head}</thead><tbody>{''.join(body)}</tbody></table>{below}"


def _rows(columns: Columns) -> list[tuple[str, ...]]:
    """The header and the rows, without the middle of a very long table."""
    rows = list(zip(*columns.values(), strict=True))
    if len(rows) > _MOST_ROWS:
        rows = [*rows[:20], ("...",) * len(columns), *rows[-20:]]
    return [tuple(columns), *rows]
