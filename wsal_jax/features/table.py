"""The columns of a frame that are not text, as one matrix."""

from dataclasses import asdict, dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from wsal_jax.features.columns import Column

_OUTLIER = 5.0
_FEWEST_SHARES = 8


@dataclass(frozen=True, eq=False)
class Table:
    """Codes each column, and puts the results side by side.

    Attributes:
        allows_missing: if not, a missing cell is an error.
        centre, factor: beside text, each number becomes `(x - centre) * factor`, clipped at five
            standard deviations. Otherwise None: the models standardise for themselves.
    """

    columns: list[Column]
    allows_missing: bool
    centre: np.ndarray | None = None
    factor: np.ndarray | None = None

    @classmethod
    def fit(
        cls, frame: nw.DataFrame, names: list[str], allows_missing: bool, beside_text: bool
    ) -> tuple["Table", np.ndarray]:
        """The coding of the named columns, and their matrix."""
        table = cls([Column.fit(name, frame.get_column(name)) for name in names], allows_missing)
        matrix = table(frame)
        if beside_text:
            table = cls(table.columns, allows_missing, *table._balance(matrix))
        return table, table._scaled(matrix)

    @property
    def names(self) -> list[str]:
        return [name for column in self.columns for name in column.names]

    @property
    def groups(self) -> np.ndarray:
        """For each output column, the number of its source."""
        return np.repeat(np.arange(len(self.columns)), self._widths)

    @property
    def is_categorical(self) -> np.ndarray:
        return np.array([column.kind == "category" for column in self.columns], bool)[self.groups]

    def __call__(self, frame: nw.DataFrame) -> np.ndarray:
        series = [frame.get_column(column.name) for column in self.columns]
        dtype = np.float32 if all(own.dtype == nw.Float32 for own in series) else np.float64
        matrix, start = np.zeros((len(frame), sum(self._widths)), dtype, order="F"), 0
        for column, own, width in zip(self.columns, series, self._widths, strict=True):
            column.encode(own, matrix[:, start : start + width], self.allows_missing)
            start += width
        return self._scaled(matrix)

    def state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Table":
        columns = [Column(**column) for column in state["columns"]]
        return cls(columns, state["allows_missing"], state["centre"], state["factor"])

    @property
    def _widths(self) -> list[int]:
        return [len(column.names) for column in self.columns]

    @property
    def _share(self) -> float:
        """Each column's spread beside text: in all as much as the words, unless they are few."""
        return max(len(self.columns), _FEWEST_SHARES) ** -0.5

    def _balance(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give each number, and each vector in all, the variance of an even code of 0 and 1."""
        low, high = np.quantile(matrix, [0.01, 0.99], axis=0)
        is_code = np.isin(matrix, (0, 1)).all(axis=0)
        calm = np.where(is_code | (low == high), matrix, matrix.clip(low, high))
        is_vector = np.array([column.kind == "vector" for column in self.columns])[self.groups]
        size = np.where(is_vector, 1, np.abs(calm).max(axis=0) + 1e-30)  # or squares may overflow
        variance = (calm / size).var(axis=0, dtype=np.float64)
        variance = np.where(is_vector, np.bincount(self.groups, variance)[self.groups], variance)
        # Codes keep their size, so that a rare one does not count as an outlier.
        spread = np.where(is_code & ~is_vector, 0.5, size * np.sqrt(variance))
        is_flat = np.ptp(matrix, axis=0) == 0
        return calm.mean(axis=0), np.where(is_flat, 0, self._share / np.where(is_flat, 1, spread))

    def _scaled(self, matrix: np.ndarray) -> np.ndarray:
        if self.factor is None:
            return matrix
        limit = _OUTLIER * self._share
        return ((matrix - self.centre) * self.factor).clip(-limit, limit).astype(np.float32)
