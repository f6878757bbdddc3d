"""Whatever a user holds, as the matrix that a model learns from."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from wsal_jax._host.alignment import column_names, computed, read_frame
from wsal_jax._host.features import as_features
from wsal_jax.features.encoder import Embed
from wsal_jax.features.table import Table
from wsal_jax.features.text import Text, as_texts, joined_texts, looks_like_texts
from wsal_jax.labeling.coding import brief


@dataclass(frozen=True, eq=False)
class Featurizer:
    """Maps numbers, texts or a frame to a matrix, the same way each time. Make one with `fit`.

    Arrays and sparse matrices pass through. A frame's numbers, dates and categories come first in
    the matrix, and the features of its text last.

    Attributes:
        n_features_in: the number of input columns.
        feature_names_in: their names, if a frame gave any.
        text_columns: those of them that hold text.
    """

    n_features_in: int
    feature_names_in: tuple[str, ...] | None = None
    allows_sparse: bool = True
    text_columns: tuple[str, ...] = ()
    table: Table | None = field(default=None, repr=False)
    text: Text | None = field(default=None, repr=False)

    @classmethod
    def fit(
        cls,
        pool: Any,
        text: Any = None,
        embed: Embed = None,
        seed: int = 0,
        missing: bool = True,
        sparse: bool = True,
    ) -> tuple["Featurizer", Any]:
        """The map that suits `pool`, and the pool's matrix.

        Args:
            pool: an array or sparse matrix of numbers, a list or series of texts, or a frame.
            text: the name of the frame's text column, or a list of several.
            embed: True for the default encoder, a model's name or folder, or a function from a
                list of texts to an array. Without it, text is TF-IDF alone.
            seed: of the randomised decomposition of the TF-IDF matrix.
            missing: whether a frame may have missing cells.
            sparse: whether a sparse matrix is taken.
        """
        embed = None if embed is False else embed
        if (read := read_frame(pool)) is not None:
            return cls._fit_frame(*read, _text_columns(text, read[0]), embed, seed, missing, sparse)
        if isinstance(pool, str) or looks_like_texts(pool):
            block, matrix = Text.fit(as_texts(pool), embed, seed)
            return cls(1, text=block), _with_columns(matrix)
        _check_container(pool)
        matrix = as_features(pool, sparse=sparse)[0]
        if text is not None or embed is not None:
            raise ValueError(
                "text= and embed= need text, and the pool holds only numbers. Pass a list of "
                "texts, or a frame with text= naming its text column."
            )
        return cls(matrix.shape[1], None, sparse), matrix

    @classmethod
    def of_numbers(cls, width: int, names: tuple[str, ...] | None = None) -> "Featurizer":
        """The map that only checks numbers, and puts named columns in order."""
        return cls(width, names)

    @classmethod
    def _fit_frame(
        cls,
        frame: nw.DataFrame,
        names: tuple[str, ...] | None,
        text_columns: tuple[str, ...],
        embed: Embed,
        seed: int,
        missing: bool,
        sparse: bool,
    ) -> tuple["Featurizer", np.ndarray]:
        if 0 in frame.shape:
            raise ValueError(f"the frame has shape {frame.shape}. It needs rows and columns.")
        if embed is not None and not text_columns:
            raise ValueError(
                f"embed= needs text. Name its column with text=, one of {brief(frame.columns)}."
            )
        table, text, blocks = None, None, []
        if others := [name for name in frame.columns if name not in text_columns]:
            table, matrix = Table.fit(frame, others, missing, beside_text=bool(text_columns))
            blocks.append(matrix)
        if text_columns:
            text, matrix = Text.fit(joined_texts(frame, text_columns), embed, seed)
            blocks.append(matrix)
        featurizer = cls(frame.shape[1], names, sparse, text_columns, table, text)
        return featurizer, _with_columns(_side_by_side(blocks))

    def __call__(self, X: Any) -> Any:
        """The matrix of rows like the pool's. A frame's columns may come in any order."""
        if self.table is None:
            return self.text(self.texts(X)) if self.text else self._numbers(X)
        if (frame := self._frame(X)) is not None:
            blocks = [self.table(frame)]
            if self.text:
                blocks.append(self.text(joined_texts(frame, self.text_columns)))
            return _side_by_side(blocks)
        if set(self.kinds.values()) != {"number"}:
            raise self._needs_a_frame(X)
        numbers = self._numbers(X)
        if len(self.names) == self.n_features_in:
            return numbers
        # An array has no missing cell, so the columns that mark one stay zero.
        matrix = np.zeros((numbers.shape[0], len(self.names)), numbers.dtype)
        firsts = np.unique(self.groups, return_index=True)[1]
        matrix[:, firsts] = numbers.toarray() if hasattr(numbers, "toarray") else numbers
        return matrix

    def texts(self, X: Any) -> list[str]:
        """Each row's text. Several text columns are joined as lines."""
        if self.text is None:
            raise ValueError(
                "this needs text, and the pool has none. Pass a list of texts as the pool, or "
                "name the frame's text column with text=."
            )
        if (frame := self._frame(X)) is not None:
            return joined_texts(frame, self.text_columns or frame.columns)
        if self.n_features_in > 1:
            raise self._needs_a_frame(X)
        return as_texts(X)

    @property
    def has_text(self) -> bool:
        return self.text is not None

    @property
    def is_scaled(self) -> bool:
        """Whether the columns' relative sizes are meant, so that a model must not standardise."""
        return self.has_text

    @property
    def kinds(self) -> dict[str, str]:
        """Each input column's kind: "number", "date", "category", "vector" or "text"."""
        kinds = {c.name: str(c.kind) for c in self.table.columns} if self.table else {}
        return {name: kinds.get(name, "text" if self.text else "number") for name in self._inputs}

    @property
    def names(self) -> tuple[str, ...]:
        """Of the output columns."""
        if self.table is None and self.text is None:
            return self.feature_names_in or tuple(f"x{at}" for at in range(self.n_features_in))
        text = self.text.names(" + ".join(self.text_columns) or "text") if self.text else []
        return (*(self.table.names if self.table else []), *text)

    @property
    def groups(self) -> np.ndarray:
        """For each output column, the number of its source column. All text is one source."""
        if self.table is None and self.text is None:
            return np.arange(self.n_features_in)
        groups = self.table.groups if self.table else np.zeros(0, int)
        return np.append(groups, np.full(self._text_width, groups.max(initial=-1) + 1))

    @property
    def is_categorical(self) -> np.ndarray:
        """For each output column, whether it is one of a category's codes of 0 and 1."""
        if self.table is None:
            return np.zeros(len(self.groups), bool)
        return np.append(self.table.is_categorical, np.zeros(self._text_width, bool))

    def state(self) -> dict[str, Any]:
        """All that `from_state` needs, as numbers, strings, lists, dicts and arrays."""
        return {
            "n_features_in": self.n_features_in,
            "feature_names_in": self.feature_names_in and list(self.feature_names_in),
            "allows_sparse": self.allows_sparse,
            "text_columns": list(self.text_columns),
            "table": self.table and self.table.state(),
            "text": self.text and self.text.state(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], embed: Embed = None) -> "Featurizer":
        """The inverse of `state`. Pass `embed` if the fit had a function, or its model moved."""
        return cls(
            state["n_features_in"],
            state["feature_names_in"] and tuple(state["feature_names_in"]),
            state["allows_sparse"],
            tuple(state["text_columns"]),
            state["table"] and Table.from_state(state["table"]),
            state["text"] and Text.from_state(state["text"], embed),
        )

    @property
    def _inputs(self) -> tuple[str, ...]:
        return self.feature_names_in or column_names(range(self.n_features_in))

    @property
    def _text_width(self) -> int:
        return self.text.width if self.text else 0

    def _numbers(self, X: Any) -> Any:
        like = self.n_features_in, self.feature_names_in
        return as_features(X, sparse=self.allows_sparse, like=like)[0]

    def _frame(self, X: Any) -> nw.DataFrame | None:
        """`X` under the fit's column names. Where either has none, they match by position."""
        if (read := read_frame(X, self.feature_names_in)) is None:
            return None
        frame = read[0]
        if frame.shape[1] != self.n_features_in:
            raise ValueError(
                f"X has {frame.shape[1]} features, but model is expecting {self.n_features_in} "
                "features as input. Pass the columns that it was fitted on."
            )
        if tuple(frame.columns) == self._inputs:
            return frame
        return frame.rename(dict(zip(frame.columns, self._inputs, strict=True)))

    def _needs_a_frame(self, X: Any) -> ValueError:
        return ValueError(
            f"the fit was on a frame with the columns {brief(self._inputs)}. "
            f"Pass such a frame, not a {type(X).__name__}."
        )


def keep(pool: Any) -> Any:
    """A copy of the pool that its owner's later edits cannot reach. A memory map is not copied."""
    pool = computed(pool)
    if isinstance(pool, np.memmap):
        return pool
    if isinstance(pool, str) or looks_like_texts(pool):
        return as_texts(pool)
    if hasattr(pool, "tocsr") or hasattr(pool, "iloc"):
        return pool.copy()
    if (read := read_frame(pool)) is not None:
        return read[0].clone().to_native()
    _check_container(pool)
    return np.array(pool, subok=np.ma.isMaskedArray(pool))


def _check_container(pool: Any) -> None:
    first = pool[0] if isinstance(pool, list | tuple) and pool else None
    is_records = isinstance(pool, Mapping | Iterator | set) or isinstance(first, Mapping)
    if is_records and not hasattr(pool, "tocsr"):  # one of SciPy's formats is a dict
        raise ValueError(
            "the rows must be an array, a list of texts or a data frame. Put records or a dict of "
            "columns in a data frame, and a generator or a set in a list."
        )


def _text_columns(text: Any, frame: nw.DataFrame) -> tuple[str, ...]:
    if text is None:
        return ()
    is_one = isinstance(text, str) or not hasattr(text, "__iter__")
    is_one |= isinstance(text, tuple) and column_names([text])[0] in frame.columns
    names = column_names([text] if is_one else dict.fromkeys(text))
    if absent := [name for name in names if name not in frame.columns]:
        raise ValueError(
            f"text= names {brief(absent)}, which the frame lacks. "
            f"Choose among its columns: {brief(frame.columns)}."
        )
    return names


def _side_by_side(blocks: list[np.ndarray]) -> np.ndarray:
    return blocks[0] if len(blocks) == 1 else np.hstack(blocks)


def _with_columns(matrix: np.ndarray) -> np.ndarray:
    if not matrix.shape[1]:
        raise ValueError(
            "no word stands in two of the texts, so they can teach nothing. Check that this is "
            "the right column, or pass embed=True."
        )
    return matrix
