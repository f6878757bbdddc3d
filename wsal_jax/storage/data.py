"""The schemas of data: votes, rules, frames, and the values that their cells may hold."""

import os
from datetime import date, datetime, timedelta
from decimal import Decimal
from importlib import import_module
from typing import Any

import numpy as np

from wsal_jax._host.alignment import read_frame
from wsal_jax.labeling import LabelingFunction
from wsal_jax.labeling.rule_files import rule_from_record, rule_record
from wsal_jax.storage.codec import PLAIN, Record
from wsal_jax.storage.schema import Schema, require

_LIBRARIES = ("pandas", "polars", "pyarrow")
_KEPT_CELLS = (*PLAIN, np.ndarray, date, datetime, timedelta, Decimal)


def describe_data(value: Any) -> Record | None:
    """The record of a value that is known by what it can do, rather than by its exact class."""
    if isinstance(value, type):
        is_dtype = hasattr(value, "dtype")  # such as jnp.float32
        return Record("dtype", {"name": np.dtype(value).name}) if is_dtype else None
    if isinstance(value, np.dtype):
        return Record("dtype", {"name": value.name})
    if hasattr(value, "iloc") and value.ndim == 1:
        return Record("series", {"values": _column(value), "index": _labels(value.index)})
    if hasattr(type(value), "columns"):
        return Record("frame", _write_frame(value))
    if isinstance(value, LabelingFunction) and (settings := rule_record(value)):
        return Record("rule", {"settings": settings})
    if isinstance(value, os.PathLike):
        return Record("path", {"text": os.fspath(value)})
    return None


def _write_votes(votes: Any) -> dict[str, Any]:
    labels = {"index": votes.index, "row_ids": votes.row_ids}
    return {name: None if own is None else _labels(own) for name, own in labels.items()}


def _read_votes(cls: Any, **fields: Any) -> Any:
    votes = cls(**fields)
    (n_rows, n_sources), n_classes = votes.shape, len(votes.classes)
    if votes.codes is not None:
        require(votes.codes.shape == votes.shape and _within(votes.codes, -1, n_classes), "votes")
        return votes
    rows, sources, labels, _ = votes.entries
    require(
        len(rows) == len(sources) == len(labels) == len(votes.entries.weights)
        and all(
            map(
                _within,
                (rows, sources, labels),
                (0, 0, 0),
                (n_rows, n_sources, n_classes),
                strict=True,
            )
        ),
        "votes",
    )
    return votes


def _within(codes: np.ndarray, low: int, end: int) -> bool:
    return not codes.size or (codes.min() >= low and codes.max() < end)


def _read_rule(_: Any, settings: dict[str, Any]) -> Any:
    return rule_from_record(settings)


def _write_frame(frame: Any) -> dict[str, Any]:
    if hasattr(frame, "iloc"):
        columns: list[Any] = [_column(column) for _, column in frame.items()]
        names, index = _labels(frame.columns), _labels(frame.index)
        return {"library": "pandas", "names": names, "columns": columns, "index": index}
    read = read_frame(frame)
    if read is None:
        raise ValueError(f"cannot save a {type(frame).__name__}. Convert it to a pandas frame.")
    columns = [
        own.to_numpy() if own.dtype.is_numeric() and not own.null_count() else _cells(own.to_list())
        for own in read[0].iter_columns()
    ]
    library = str(read[0].implementation)
    return {"library": library, "names": read[0].columns, "columns": columns, "index": None}


def _read_frame(_: Any, library: str, names: Any, columns: list[Any], index: Any) -> Any:
    require(library in _LIBRARIES and len(names) == len(columns), "frame")
    module = import_module(library)
    if library != "pandas":
        import narwhals.stable.v2 as nw

        return nw.from_dict(dict(zip(names, columns, strict=True)), backend=module).to_native()
    frame = module.DataFrame(dict(enumerate(columns)))
    return frame.set_axis(module.Index(names.tolist()), axis=1).set_axis(module.Index(index))


def _column(series: Any) -> Record:
    """A pandas column: an array of numbers, codes of categories, or cells."""
    if series.dtype == "category":
        values, categories = series.cat.codes.to_numpy(), _labels(series.cat.categories)
    elif isinstance(series.dtype, np.dtype) and not series.dtype.hasobject:
        values, categories = series.to_numpy(), None
    else:
        values, categories = _cells(series.astype(object).where(series.notna(), None)), None
    is_nested = "<" in str(series.dtype)  # pandas cannot parse the names of Arrow's list types
    dtype = "object" if is_nested else str(series.dtype)
    return Record("column", {"values": values, "dtype": dtype, "categories": categories})


def _read_column(_: Any, values: Any, dtype: str, categories: Any) -> Any:
    pandas = import_module("pandas")
    if categories is None:
        return pandas.Series(values, dtype=dtype)
    return pandas.Series(pandas.Categorical.from_codes(values, categories))


def _labels(index: Any) -> np.ndarray:
    labels = np.asarray(index)
    return np.fromiter(_cells(labels), object, len(labels)) if labels.dtype.hasobject else labels


def _cells(cells: Any) -> list[Any]:
    return list(map(_cell, cells))


def _cell(cell: Any) -> Any:
    """A cell as the format can hold it. One of another type is kept as its text."""
    if type(cell) in (list, tuple):
        return type(cell)(map(_cell, cell))
    if type(cell) is dict:
        return {_cell(key): _cell(item) for key, item in cell.items()}
    cell = cell.item() if isinstance(cell, np.generic) else cell
    if hasattr(cell, "to_pydatetime") or hasattr(cell, "to_pytimedelta"):
        return cell.to_pydatetime(False) if hasattr(cell, "year") else cell.to_pytimedelta()
    return cell if type(cell) in _KEPT_CELLS else str(cell)


def _as_text(home: str, parser: str | None = None) -> Schema:
    return Schema(
        home,
        "text",
        lambda value: {"text": str(value)},
        lambda cls, text: (getattr(cls, parser) if parser else cls)(text),
    )


KINDS = {
    "votes": Schema(
        ".labeling:Votes",
        "classes sources named n_rows abstain codes entries row_ids index passed",
        _write_votes,
        _read_votes,
    ),
    "entries": Schema(".labeling:Entries", "rows sources labels mass"),
    "rule": Schema(None, "settings", read=_read_rule),
    "frame": Schema(None, "library names columns index", read=_read_frame),
    "column": Schema(None, "values dtype categories", read=_read_column),
    "series": Schema(None, "values index", read=lambda _, values, index: values.set_axis(index)),
    "namespace": Schema(
        "types:SimpleNamespace",
        "items",
        lambda own: {"items": vars(own)},
        lambda cls, items: cls(**items),
    ),
    "set": Schema(
        "builtins:set", "items", lambda own: {"items": list(own)}, lambda cls, items: cls(items)
    ),
    "dtype": Schema("numpy:dtype", "name", read=lambda cls, name: cls(name)),
    "path": _as_text("pathlib:Path"),
    "date": _as_text("datetime:date", "fromisoformat"),
    "datetime": _as_text("datetime:datetime", "fromisoformat"),
    "duration": Schema("datetime:timedelta", "days seconds microseconds"),
    "decimal": _as_text("decimal:Decimal"),
}
