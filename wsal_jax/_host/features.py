"""Read features from arrays, frames and sparse matrices, and say what is wrong with bad ones."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse

from wsal_jax._host.alignment import Names, computed, read_frame

_BLOCK_ENTRIES = 1 << 22
_HOW_TO_ENCODE = "Pass texts as a list, and categories in a data frame."


def as_features(
    X: Any,
    *,
    sparse: bool = False,
    like: tuple[int, Names] | None = None,
    finite: bool = True,
    copy: bool = False,
) -> tuple[Any, Names]:
    """`X` as a float matrix (CSR if it is sparse and `sparse` allows), and its column names.

    `like` is the width and names seen in the fit; named columns are put in that order. A float32
    or float64 array or frame is shared unless `copy` is set, as it must be for features that are
    kept. With `finite=False` the caller must call `check_finite`.
    """
    names = None
    if scipy.sparse.issparse(X):
        matrix = _from_sparse(X, allowed=sparse)
    elif read := read_frame(X, like[1] if like else None):
        matrix, names = _from_frame(read[0]), read[1]
    else:
        matrix = _from_array(X)
    _check_shape(matrix.shape, like[0] if like else None)
    if finite:
        check_finite(matrix, "features", names)
    return matrix.copy() if copy else matrix, names


def as_numbers(values: Any, what: str) -> np.ndarray:
    """`values` as float64, with missing values as NaN. `what` names them in an error."""
    if np.ma.isMaskedArray(values):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    if isinstance(values, np.ndarray | list):  # asking narwhals takes longer than a round's work
        return _as_floats(np.asarray(values), what).astype(np.float64, copy=False)
    values = computed(values)
    if read := read_frame(values):
        return _from_frame(read[0]).astype(np.float64)
    if nw.dependencies.is_into_series(values):
        return _from_column(nw.from_native(values, series_only=True), what).astype(np.float64)
    return _as_floats(np.asarray(values), what).astype(np.float64, copy=False)


def check_finite(values: Any, what: str, names: Names = None, first_row: int = 0) -> None:
    """Raise an error that names the first NaN or infinity, counting rows from `first_row`."""
    found = _first_non_finite(values)
    if found is not None:
        row, column, value = found
        place = repr(names[column]) if names else column
        raise ValueError(
            f"{what} hold {'NaN' if np.isnan(value) else 'infinity'} at row {first_row + row}, "
            f"column {place}. Fill in a number there, or drop the row."
        )


def _first_non_finite(values: Any) -> tuple[int, int, float] | None:
    if scipy.sparse.issparse(values):
        for entry in np.flatnonzero(~np.isfinite(values.data))[:1]:
            row = np.searchsorted(values.indptr, entry, side="right") - 1
            return int(row), int(values.indices[entry]), values.data[entry]
        return None
    matrix = values[:, None] if values.ndim == 1 else values
    step = max(_BLOCK_ENTRIES // max(matrix.shape[1], 1), 1)
    for start in range(0, len(matrix), step):
        finite = np.isfinite(matrix[start : start + step])
        if not finite.all():
            row, column = np.argwhere(~finite)[0]
            return start + int(row), int(column), matrix[start + row, column]
    return None


def _from_sparse(X: Any, allowed: bool) -> Any:
    if not allowed:
        raise ValueError(
            "sparse features are not supported here. Pass X.toarray(), or reduce them first "
            "with sklearn.decomposition.TruncatedSVD."
        )
    return scipy.sparse.csr_array(X, dtype=np.result_type(X.dtype, np.float32))


def _from_array(X: Any) -> np.ndarray:
    if np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(np.result_type(X.dtype, np.float32)), np.nan)
    return _as_floats(np.asarray(X), "features")


def _as_floats(array: np.ndarray, what: str) -> np.ndarray:
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: split the {what} into two real columns.")
    if array.dtype.kind in "mM":
        raise ValueError(f"{what} hold dates or durations. Convert them to numbers first.")
    narrow = array.dtype.kind in "fiub" and np.can_cast(array.dtype, np.float32)
    try:
        return array.astype(np.float32 if narrow else np.float64, copy=False)
    except ValueError as error:
        raise ValueError(f"{what} must be numbers ({error}). {_HOW_TO_ENCODE}") from None


def _from_frame(frame: nw.DataFrame) -> np.ndarray:
    if set(frame.schema.values()) in ({nw.Float32()}, {nw.Float64()}):
        return _as_floats(frame.to_numpy(), "features")
    parts = [_from_column(frame.get_column(name), f"column {name!r}") for name in frame.columns]
    return np.stack(parts, axis=1) if parts else np.empty((len(frame), 0))


def _from_column(column: nw.Series, what: str) -> np.ndarray:
    if column.dtype.is_numeric() or column.dtype == nw.Boolean:
        return column.cast(nw.Float64).to_numpy()
    values = np.where(column.is_null().to_numpy(), np.nan, column.to_numpy().astype(object))
    try:
        return values.astype(np.float64)
    except TypeError, ValueError:
        raise ValueError(f"{what} holds {column.dtype}, not numbers. {_HOW_TO_ENCODE}") from None


def _check_shape(shape: tuple[int, ...], width: int | None) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"features must have shape (rows, columns), not {shape}. Reshape your data with "
            "X.reshape(-1, 1) for one feature, or X.reshape(1, -1) for one row."
        )
    if shape[1] == 0:
        raise ValueError(f"found 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    if width is not None and shape[1] != width:
        raise ValueError(
            f"X has {shape[1]} features, but model is expecting {width} features as input. "
            "Pass the columns that it was fitted on."
        )
