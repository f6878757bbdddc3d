"""One column of a frame as numbers: a number, a date, a category or a list of numbers."""

import re
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from wsal_jax.labeling.factors import plain

Kind = Literal["number", "date", "category", "vector"]

MOST_CATEGORIES = 200
"""The commonest get a column each. The rest are coded as an unseen category is, by zeros."""

_FEW_VALUES = 20
_WORDS_OF_A_SENTENCE = 5
_SAMPLED_ROWS = 20_000
_SECONDS_A_DAY = 86_400
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class Cells(NamedTuple):
    """A column's distinct cells as text, "" for a missing one, and each row's place among them."""

    texts: list[str]
    places: np.ndarray

    def first_row(self, text: str) -> int:
        return int(np.argmax(self.places == self.texts.index(text)))


@dataclass(frozen=True)
class Column:
    """How a column is coded.

    Attributes:
        fill: what stands for a missing number or date (the median), or vector (the mean).
        categories: those that have an output column.
        marks_missing: whether a last output column is 1 where the cell is missing.
    """

    name: str
    kind: Kind
    fill: list[float]
    categories: list[str]
    marks_missing: bool

    @classmethod
    def fit(cls, name: str, series: nw.Series) -> "Column":
        """The coding that suits the column's type, or for strings, what they spell."""
        kind = _declared_kind(series)
        if kind in (None, "category"):
            cells = _cells(series, name)
            counts = Counter(
                dict(zip(cells.texts, np.bincount(cells.places).tolist(), strict=True))
            )
            n_missing = counts.pop("", 0)
            kind = kind or _spelled_kind(name, cells, counts)
            if kind == "category":
                commonest = sorted(counts, key=lambda text: (-counts[text], text))
                return cls(name, kind, [], sorted(commonest[:MOST_CATEGORIES]), n_missing > 0)
        values = _values(series, name, kind, None)
        is_missing = np.isnan(values).any(axis=1)
        if is_missing.all():  # nothing shows what it would hold
            return cls(name, "category", [], [], True)
        known = values[~is_missing] if is_missing.any() else values
        sample = known[:: len(known) // _SAMPLED_ROWS + 1]
        fill = sample.mean(axis=0) if kind == "vector" else np.median(sample, axis=0)
        return cls(name, kind, fill.tolist(), [], bool(is_missing.any()))

    @property
    def names(self) -> list[str]:
        """Of the output columns."""
        if self.kind == "category":
            names = [f"{self.name} = {category}" for category in self.categories]
        elif self.kind == "vector":
            names = [f"{self.name}[{at}]" for at in range(len(self.fill))]
        else:
            names = [self.name]
        return names + [f"{self.name} is missing"] * self.marks_missing

    def encode(self, series: nw.Series, out: np.ndarray, allows_missing: bool) -> None:
        """Write the output columns into `out`, which holds zeros."""
        if self.kind == "category":
            cells = _cells(series, self.name)
            places = {category: at for at, category in enumerate(self.categories)}
            codes = np.array([places.get(text, -1) for text in cells.texts], int)[cells.places]
            out[np.flatnonzero(codes >= 0), codes[codes >= 0]] = 1
            is_missing = np.array([not text for text in cells.texts], bool)[cells.places]
        else:
            values = _values(series, self.name, self.kind, len(self.fill))
            is_missing = np.isnan(values).any(axis=1)
            out[:, : len(self.fill)] = values
            out[is_missing, : len(self.fill)] = self.fill
        if self.marks_missing:
            out[:, -1] = is_missing
        if not allows_missing and is_missing.any():
            raise ValueError(
                f"features hold NaN or a missing cell at row {is_missing.argmax()}, column "
                f"{self.name!r}. Fill in a value there, or drop the row."
            )


def cell_list(series: nw.Series) -> list[Any]:
    """The cells as Python objects, with None for the missing ones."""
    cells = series.to_list()
    for row in np.flatnonzero(series.is_null().to_numpy()):
        cells[row] = None
    return cells


def _declared_kind(series: nw.Series) -> Kind | None:
    dtype = series.dtype
    if dtype.is_numeric() or dtype in (nw.Boolean, nw.Duration):
        return "number"
    if dtype in (nw.Date, nw.Datetime):
        return "date"
    if dtype in (nw.Categorical, nw.Enum):
        return "category"
    if dtype == nw.String:
        return None
    return "vector" if any(map(_is_list, series.drop_nulls().head(1).to_list())) else None


def _spelled_kind(name: str, cells: Cells, counts: Counter[str]) -> Kind:
    """What a column of strings or objects holds. `counts` has its filled cells."""
    readers: dict[Kind, Any] = {"number": _number, "date": _days}
    for kind, read in readers.items():
        odd = [text for text in counts if read(text) is None]
        if counts and not odd:
            return kind
        if len(counts) - len(odd) > max(_FEW_VALUES, 4 * len(odd)):
            raise _not_a(kind, name, cells.first_row(odd[0]), odd[0])
    n_words = sum(text.count(" ") + 1 for text in counts)
    is_many = len(counts) > _FEW_VALUES or n_words >= _WORDS_OF_A_SENTENCE * len(counts)
    if is_many and 2 * len(counts) > counts.total():
        raise ValueError(
            f"column {name!r} holds {len(counts):,} different strings in {counts.total():,} rows, "
            f"such as {next(iter(counts))[:40]!r}, so it is no category. If it is text to learn "
            f"from, name it as text (text={name!r}). If it holds ids, leave it out."
        )
    return "category"


def _cells(series: nw.Series, name: str) -> Cells:
    cells, distinct = cell_list(series), dict[Any, int]()
    try:
        index = np.fromiter((distinct.setdefault(c, len(distinct)) for c in cells), int, len(cells))
    except TypeError:
        row = next(row for row, cell in enumerate(cells) if not _is_hashable(cell))
        raise _not_a("single value", name, row, cells[row]) from None
    texts = dict[str, int]()
    merged = [texts.setdefault(_spelling(cell), len(texts)) for cell in distinct]
    return Cells(list(texts), np.array(merged, int)[index])


def _spelling(cell: Any) -> str:
    """The same for 1, 1.0 and "1", since a column's type may differ from one file to the next."""
    cell = cell if type(cell) is str else plain(cell)
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    if isinstance(cell, bool):
        return str(cell).lower()
    text = "" if cell is None else str(cell).strip()
    return text.lower() if text.lower() in ("true", "false") else text


def _values(series: nw.Series, name: str, kind: Kind, width: int | None) -> np.ndarray:
    """Floats of shape (rows, width), with NaN for a missing cell. Times are in days."""
    if kind == "vector":
        values = _vectors(cell_list(series), name, width)
    elif _declared_kind(series) == kind:
        values = _typed(series)[:, None]
    else:
        cells, read = _cells(series, name), _number if kind == "number" else _days
        parsed = [read(text) if text else np.nan for text in cells.texts]
        if None in parsed:
            odd = cells.texts[parsed.index(None)]
            raise _not_a(kind, name, cells.first_row(odd), odd)
        values = np.array(parsed, float)[cells.places, None]
    for row in np.flatnonzero(np.isinf(values).any(axis=1))[:1]:
        raise ValueError(
            f"features hold infinity at row {row}, column {name!r}. "
            "Fill in a number there, or drop the row."
        )
    return values


def _typed(series: nw.Series) -> np.ndarray:
    if series.dtype == nw.Datetime and getattr(series.dtype, "time_zone", None):
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if series.dtype in (nw.Date, nw.Datetime):
        return (series.to_numpy().astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(
            1, "D"
        )
    if series.dtype == nw.Duration:
        return series.to_numpy().astype("m8[us]") / np.timedelta64(1, "D")
    return np.asarray(series.cast(nw.Float64).to_numpy(), np.float64)


def _vectors(cells: list[Any], name: str, width: int | None) -> np.ndarray:
    width = width or next((len(cell) for cell in cells if _is_list(cell)), 0) or 1
    values = np.full((len(cells), width), np.nan)
    for row, cell in enumerate(cells):
        if cell is not None:
            try:
                values[row] = np.asarray(cell, float).reshape(width)
            except TypeError, ValueError:
                raise _not_a(f"list of {width} numbers", name, row, cell) from None
    return values


def _number(text: str) -> float | None:
    if text in ("true", "false"):
        return float(text == "true")
    try:
        return None if "_" in text else float(text)  # Python would read the code 1_2 as 12
    except ValueError:
        return None


def _days(text: str) -> float | None:
    """Since 1970, from an ISO date. A time without a zone is taken as UTC."""
    if not _ISO_DATE.match(text):
        return None
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        return None
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp() / _SECONDS_A_DAY


def _is_list(cell: Any) -> bool:
    return isinstance(cell, list | tuple | np.ndarray)


def _is_hashable(cell: Any) -> bool:
    return not _is_list(cell) and type(cell).__hash__ is not None


def _not_a(what: str, name: str, row: int, cell: Any) -> ValueError:
    return ValueError(
        f"row {row}, column {name!r} holds {cell!r:.40}, where the column needs a {what}. "
        "Correct the cell or make it missing, or leave the column out."
    )
