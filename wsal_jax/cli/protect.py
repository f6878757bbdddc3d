"""Replace a file only when it is known to hold nothing that a person typed and the input lacks."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from wsal_jax._host.atomic import replacing
from wsal_jax._host.cache import cache_folder
from wsal_jax.cli import results
from wsal_jax.cli.columns import named, tidy
from wsal_jax.cli.content import number
from wsal_jax.cli.formats import file_format, read_table
from wsal_jax.cli.formats.common import Reading
from wsal_jax.cli.labels import folded, parse_label
from wsal_jax.cli.rows import filled_rows
from wsal_jax.cli.table import Output, Table, unguarded

_DIGITS = 15  # a spreadsheet keeps this many


class Destination:
    """Where the results of a run on `source` go.

    A run leaves a receipt in the user's cache: the digest of the file that it made from `source`.
    While that still fits, nobody has typed there, so the input may change between runs.
    """

    def __init__(self, path: Path, source: Path, how: Reading) -> None:
        self.path, self.source, self.how, self.format = path, source, how, file_format(path)
        if not path.resolve().parent.is_dir():
            raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}")
        self._stamp = self._current_stamp()

    @property
    def is_source(self) -> bool:
        return self.path.exists() and self.path.samefile(self.source)

    def earlier(self) -> Table | None:
        """The table that stands there now, unless that is the input."""
        if self._stamp is None or self.is_source or not self.path.stat().st_size:
            return None
        try:
            return read_table(self.path, self.how._replace(wanted=[results.PREDICTION], sheet=None))
        except (ValueError, OSError) as error:
            raise ValueError(
                f"{self.path} may hold work that would be lost, since it cannot be read ({error}) "
                "Delete it, or give -o another name."
            ) from None

    def check(self, table: Table, answers: Sequence[str]) -> None:
        """Refuse to go on if writing `table` would lose anything. People type in `answers`."""
        results.refuse_taken_name(table)
        if self.is_source:
            if not results.result_columns(table):
                raise ValueError(f"{self.path} is the input. Give -o another name.")
            _refuse_typed_results(table, answers)
        elif (earlier := self.earlier()) is not None:
            is_untouched = self.is_untouched()
            if not is_untouched:
                _refuse_typed_results(earlier, answers)
            if lost := _lost(earlier, table, answers, only_answers=is_untouched):
                is_ours = bool(results.result_columns(earlier))
                raise ValueError(
                    f"{self.path} holds {'answers or notes' if is_ours else 'cells'} that "
                    f"{table.path} lacks, such as {lost}. "
                    f"{f'Run on {self.path} to use them' if is_ours else 'Delete it'}, "
                    "or give -o another name."
                )

    def write(self, outputs: Iterable[Output], is_from_source_alone: bool) -> None:
        with replacing(self.path) as draft:
            self.format.write(draft, self.path, outputs, self.how)
            if self._current_stamp() != self._stamp:
                raise ValueError(
                    f"{self.path} changed during this run, and was left so. Run again."
                )
        if is_from_source_alone and not self.is_source:
            with suppress(OSError):  # without a receipt the next run is only more careful
                self._receipt().write_text(self._digest())

    def is_untouched(self) -> bool:
        """Whether the file is byte for byte what a run on the same input's name wrote."""
        with suppress(OSError):
            return self._receipt().read_text() == self._digest()
        return False

    def _receipt(self) -> Path:
        return cache_folder("outputs") / hashlib.sha256(bytes(self.path.resolve())).hexdigest()

    def _digest(self) -> str:
        with self.path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
        digest.update(bytes(self.source.resolve()))
        return digest.hexdigest()

    def _current_stamp(self) -> tuple[int, int] | None:
        status = self.path.stat() if self.path.exists() else None
        return status and (status.st_mtime_ns, status.st_size)


def _present(table: Table, names: Sequence[str]) -> list[int]:
    return sorted({j for name in names if (j := named(table, name)) is not None})


def _refuse_typed_results(table: Table, answers: Sequence[str]) -> None:
    """An answer typed over a prediction or a mark, and nowhere else, would go with that column."""
    is_open = np.ones(len(table), bool)
    is_open[filled_rows(table, _present(table, answers))] = False
    for name in (results.PREDICTION, results.NEXT):
        if (j := named(table, name)) is not None and j in results.result_columns(table):
            for row in np.flatnonzero(_is_typed(table, j) & is_open)[:1]:
                raise ValueError(
                    f"{table.place(row, j)} of {table.path} holds {table.cell(row, j)!r}, which "
                    f"was typed there and would be lost. Move it to the column {answers[0]!r}, "
                    "or empty the cell."
                )


def _is_typed(table: Table, column: int) -> np.ndarray:
    """Where a cell names a class, or holds a number, that the row's other results rule out."""
    cells, index = table.distinct(column)
    is_mark = tidy(table.names[column]) == results.NEXT
    low, high = (named(table, name) for name in (results.LOW, results.HIGH))
    if low is not None and high is not None and not is_mark:
        values = _numbers(table, column)
        return (values < _numbers(table, low)) | (values > _numbers(table, high))
    shares = {
        _label_key(name.removeprefix(results.PROBABILITY)): _numbers(table, j)
        for j, name in enumerate(table.names)
        if name.startswith(results.PROBABILITY)
    }
    keys = list(map(_label_key, cells))
    if is_mark or not shares:
        return np.array([key in shares and not key.isdigit() for key in keys], bool)[index]
    stacked = np.stack([*shares.values(), np.full(len(table), np.nan)])
    place = dict(zip(shares, range(len(shares)), strict=True))
    own = stacked[np.array([place.get(key, -1) for key in keys])[index], np.arange(len(table))]
    # Rows with the same probabilities were given a label together, or left empty together.
    is_filled, alike = table.is_filled(column), np.unique(stacked[0], return_inverse=True)[1]
    was_empty = (np.bincount(alike, ~is_filled) > np.bincount(alike, is_filled))[alike]
    return (own < stacked[:-1].max(axis=0) - 1e-6) | (was_empty & ~np.isnan(own))


def _label_key(cell: str) -> str:
    return folded(str(parse_label(cell)))


def _numbers(table: Table, column: int) -> np.ndarray:
    cells, index = table.distinct(column)
    return np.array(list(map(number, cells)), float)[index]


def _lost(earlier: Table, table: Table, answers: Sequence[str], only_answers: bool) -> str | None:
    """Something that `earlier` holds and `table` lacks, in words.

    Rows may have been sorted, so a row is known by its cells in the columns that have not changed.
    """
    skipped = {*results.result_columns(earlier), named(earlier, results.VOTES)}
    typed = _present(earlier, answers)
    others = [j for j in range(len(earlier.names)) if j not in skipped and j not in typed]
    if not only_answers:
        for extra in Counter(earlier.extras) - Counter(table.extras):
            return extra
    checked = typed if only_answers else typed + others
    if not len(rows := filled_rows(earlier, checked)):
        return None
    earlier, n = earlier.take(rows), len(rows)
    twins = dict(zip(_keys(table), range(len(table.names)), strict=True))
    keys = _keys(earlier)
    codes = {j: _codes(earlier, j, table, twins.get(keys[j])) for j in typed + others}
    if only_answers:  # the input's own answers: it may have corrected one, but not dropped it
        codes |= {j: codes[j].clip(max=1) for j in typed}
    steady = [j for j in others if not _is_in_excess(codes[j], n).any()]
    identity = np.zeros(n + len(table), np.int64)
    for j in steady:
        identity = _paired(identity, codes[j])
    for j in checked:
        pairs = identity if j in steady else _paired(identity, codes[j])
        for row in np.flatnonzero(_is_in_excess(pairs, n) & (codes[j][:n] > 0))[:1]:
            return f"{earlier.cell(row, j)[:40]!r} in {earlier.place(row, j)}"
    return None


def _keys(table: Table) -> list[tuple[str, int]]:
    """Each column's name, and how many before it have that name too."""
    names = [tidy(unguarded(name)) or f"column{j}" for j, name in enumerate(table.names)]
    return [(name, names[:j].count(name)) for j, name in enumerate(names)]


def _codes(earlier: Table, column: int, table: Table, twin: int | None) -> np.ndarray:
    """The cells of both columns end to end, as numbers that are equal where the values are."""
    absent = [""], np.zeros(len(table), int)
    known, parts = {"": 0}, []
    for cells, index in (
        earlier.distinct(column),
        absent if twin is None else table.distinct(twin),
    ):
        parts.append(np.array([known.setdefault(_value(c), len(known)) for c in cells])[index])
    return np.concatenate(parts)


def _value(cell: str) -> str:
    """The same before and after a spreadsheet has saved the cell."""
    is_long_id = len(cell) > _DIGITS and cell.isdigit()
    if not is_long_id and (value := number(cell)) is not None:
        return f"{value:.{_DIGITS}g}"
    text = " ".join(unguarded(cell).split())
    return text.lower() if text.lower() in ("true", "false") else text


def _paired(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]


def _is_in_excess(codes: np.ndarray, n: int) -> np.ndarray:
    """For each of the first `n` codes, whether it is commoner among those than among the rest."""
    before, after = (np.bincount(own, minlength=codes.max() + 1) for own in np.split(codes, [n]))
    return (before > after)[codes[:n]]
