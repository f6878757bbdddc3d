"""Split an array of any type into its distinct values and an integer index, without sorting."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wsal_jax._host.alignment import column_names, read_frame
from wsal_jax._host.mapped import release

MAX_CLASSES = 10_000
_CHUNK = 1 << 16  # cells: several passes over one chunk stay in the cache

Place = Callable[..., str]
"""Turns a cell's indices into words for an error message."""


@dataclass(frozen=True)
class Factor:
    """An array whose cell `i` is `values[index[i]]`. A missing value is None."""

    index: np.ndarray
    values: dict[int, Any]
    place: Place

    def find(self, value: Any) -> str:
        """Where `value` first stands."""
        keys = [key for key, known in self.values.items() if known == value]
        for rows in chunks(self.index):
            for row, *rest in np.argwhere(np.isin(self.index[rows], keys))[:1]:
                return self.place(rows.start + row, *rest)
        raise KeyError(value)

    def recode(self, code_of: Mapping[Any, int], dtype: type) -> np.ndarray:
        """Each cell's code. This is the index itself when that needs no change."""
        return translate(self.index, {key: code_of[v] for key, v in self.values.items()}, dtype)


def factorize(data: Any, place: Place, limit: float = MAX_CLASSES) -> Factor:
    """Factor an array, list or series. More than `limit` distinct values is an error."""
    if hasattr(data, "factorize") and data.dtype not in (np.int8, np.int64, np.float64):
        try:
            index, distinct = data.factorize()  # pandas knows its missing values and categories
        except TypeError, NotImplementedError:  # a cell holds a list, and `_hashed` says which
            return _hashed(as_array(data), place, limit)
        _check_count(len(distinct), limit, lambda: place(np.argmax(index >= limit)))
        values = dict(enumerate(map(plain, distinct.tolist())))
        return Factor(index, values | {-1: None} if (index < 0).any() else values, place)
    array = as_array(data)
    if array.size and array.dtype.kind in "biuf":
        factor = _whole_numbers(array, place)
        if factor is not None:
            return factor
    return _hashed(array, place, limit)


def factorize_frame(data: Any, limit: float = MAX_CLASSES) -> dict[str, Factor] | None:
    """A factor for each column of a frame of votes, by its name. None if it is no frame."""
    if hasattr(data, "iloc") and data.ndim == 2:
        column_names(data.columns, "sources")
    if (read := read_frame(data)) is None:
        return None
    return {
        name: factorize(column.to_native(), lambda i, name=name: f"row {i}, source {name!r}", limit)
        for name, column in zip(read[0].columns, read[0].iter_columns(), strict=True)
    }


def concatenate(parts: Sequence[Factor], place: Place) -> Factor:
    """One factor for the rows of several."""
    key_of: dict[Any, int] = {}
    indices = [np.empty(0, np.int16)]
    for part in parts:
        for value in part.values.values():
            key_of.setdefault(value, len(key_of))
        _check_count(len(key_of), MAX_CLASSES, lambda: place(sum(map(len, indices))))
        indices.append(part.recode(key_of, np.int16))
    return Factor(np.concatenate(indices), dict(enumerate(key_of)), place)


def as_array(data: Any) -> np.ndarray:
    """`data` as an array, without turning the numbers among strings into text."""
    if np.ma.isMaskedArray(data):
        return np.where(np.ma.getmaskarray(data), np.array(None), data.data)
    if isinstance(data, np.ndarray):
        return np.asarray(data) if isinstance(data, np.matrix) else data
    try:
        array = np.asarray(data)
    except ValueError:  # a cell holds a list, and `factorize` says which
        return np.array(data, dtype=object)
    return np.array(data, dtype=object) if array.dtype.kind in "US" else array


def plain(value: Any) -> Any:
    """A cell as a Python value: None if it is missing, an int if it is a whole float."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, str):
        return value or None
    is_missing = type(value).__name__ in ("NAType", "NaTType", "MaskedConstant")
    return None if is_missing or (isinstance(value, float) and value != value) else value


def chunks(array: np.ndarray, out: np.ndarray | None = None) -> Iterator[slice]:
    """Slices of rows that together cover `array`. If it or `out` is mapped, it stays on disk."""
    step = max(1, _CHUNK * len(array) // max(array.size, 1))
    for count, start in enumerate(range(0, len(array), step), 1):
        yield slice(start, start + step)
        if count % 256 == 0 or start + step >= len(array):
            release(array)
            release(out)


def translate(index: np.ndarray, table: Mapping[int, int], dtype: type) -> np.ndarray:
    """`table[i]` for every `i` in `index`, which is returned as it is if nothing would change."""
    same = all(key == code for key, code in table.items())
    if same and index.dtype == dtype:
        return index
    low = min(table, default=0)
    lookup: np.ndarray = np.zeros(max(table, default=0) - low + 1, dtype)
    lookup[[key - low for key in table]] = list(table.values())
    out = _empty_like(index, dtype)
    for rows in chunks(index, out):
        out[rows] = index[rows] if same else lookup.take(index[rows].astype(np.intp) - low)
    return out


def _empty_like(array: np.ndarray, dtype: type) -> np.ndarray:
    """Room for a recoded `array`: in a temporary file if it is itself mapped from one."""
    if isinstance(array, np.memmap) and array.size > _CHUNK:
        with tempfile.TemporaryFile() as file:
            return np.memmap(file, dtype, "w+", shape=array.shape)
    return np.empty(array.shape, dtype)


def _whole_numbers(array: np.ndarray, place: Place) -> Factor | None:
    """Small whole numbers are their own index. None if `array` holds anything else."""
    nan = -128  # stands for NaN in the index
    index = array if array.dtype == np.int8 else _empty_like(array, np.int8)
    seen: set[int] = set()
    is_float = array.dtype.kind == "f"
    for rows in chunks(array, index):
        chunk = array[rows]
        low, high = np.fmin.reduce(chunk, None), np.fmax.reduce(chunk, None)  # NaN if all are
        if low < -128 + is_float or high > 127:
            return None if is_float else _wide_integers(array, place)
        if is_float:
            chunk = np.fmax(chunk, nan)
        if index is not array:
            index[rows] = chunk
        if is_float and (index[rows] != chunk).any():
            return None
        between = range(int(low), int(high) + 1) if low <= high else ()
        if unseen := {*between, *[nan] * is_float} - seen:
            seen.update(_present(index[rows], unseen))
    cast = bool if array.dtype.kind == "b" else int
    return Factor(index, {v: None if is_float and v == nan else cast(v) for v in seen}, place)


def _present(chunk: np.ndarray, candidates: set[int]) -> list[int]:
    """Those of `candidates` that stand in an int8 chunk. A few comparisons beat one count."""
    if len(candidates) <= 16:
        return [value for value in candidates if (chunk == value).any()]
    counts = np.bincount(chunk.ravel().view(np.uint8), minlength=256)
    return [value for value in candidates if counts[value]]


def _wide_integers(array: np.ndarray, place: Place) -> Factor | None:
    """As `_whole_numbers`, for integers beyond one byte but within the class limit."""
    low, high = int(array.min()), int(array.max())
    if high - low > MAX_CLASSES or high > np.iinfo(np.int32).max:
        return None
    seen = np.zeros(high - low + 1, bool)
    for rows in chunks(array):
        seen[array[rows].astype(np.intp) - low] = True
    return Factor(array, {v: v for v in (np.flatnonzero(seen) + low).tolist()}, place)


def _hashed(array: np.ndarray, place: Place, limit: float) -> Factor:
    index = _empty_like(array, np.int32)
    key_of: dict[Any, int] = {}
    for rows in chunks(array, index):
        cells, shape = array[rows].ravel().tolist(), array[rows].shape
        try:
            distinct = dict.fromkeys(cells)
        except TypeError:
            first = next(i for i, cell in enumerate(cells) if not _is_hashable(cell))
            raise ValueError(
                f"{_cell(place, rows, shape, first)} holds {cells[first]!r}, which is not one "
                "label. For several labels or probabilities, use Votes.from_sets or "
                "Votes.from_soft."
            ) from None
        keys = {cell: key_of.setdefault(plain(cell), len(key_of)) for cell in distinct}
        found = np.fromiter(map(keys.__getitem__, cells), np.int32, len(cells))
        index[rows] = found.reshape(shape)
        _check_count(len(key_of), limit, lambda: _cell(place, rows, shape, found.argmax()))  # noqa: B023
    return Factor(index, dict(enumerate(key_of)), place)


def _cell(place: Place, rows: slice, shape: tuple[int, ...], flat: Any) -> str:
    row, *rest = np.unravel_index(flat, shape)
    return place(rows.start + row, *rest)


def _check_count(count: int, limit: float, where: Callable[[], str]) -> None:
    if count > limit + 2:  # missing values and the abstain value are no classes
        raise ValueError(
            f"there are more than {limit:,} distinct labels, the limit on classes, by {where()}. "
            "Leave out columns of ids or text, and give probabilities to Votes.from_soft."
        )


def _is_hashable(cell: Any) -> bool:
    try:
        hash(cell)
    except TypeError:
        return False
    return True
