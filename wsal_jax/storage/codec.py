"""Plain values as JSON and arrays, and back. Nothing here knows a class of this library."""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import sparse

PLAIN = (type(None), bool, int, float, str)


@dataclass(frozen=True)
class Record:
    """An object as a file holds it: a kind and named fields.

    One that was upgraded from an older format may lack fields, which then take their defaults.
    """

    kind: str
    fields: dict[str, Any]
    upgraded: bool = False


@dataclass(frozen=True)
class Named:
    """Code as a file holds it: the name of a user's "function" or of an optax "optimizer"."""

    kind: str
    name: str


class Encoder:
    """Turns a value into JSON, in which each array is its position in `arrays`.

    `describe(value, place)` gives the `Record` or `Named` for an object, or None if it has none.
    """

    def __init__(self, describe: Callable[[Any, str], Record | Named | None]) -> None:
        self.arrays: list[np.ndarray] = []
        self._positions: dict[int, int] = {}
        self._describe = describe

    def encode(self, value: Any, place: str) -> Any:
        """Plain values and lists stand for themselves; all else is `{key: content}`."""
        if type(value) in PLAIN:
            return value
        if type(value) is list:
            return [self.encode(item, place) for item in value]
        if type(value) is tuple:
            return {"tuple": self.encode(list(value), place)}
        if type(value) is range:
            return {"range": [value.start, value.stop, value.step]}
        if type(value) is dict:
            return {"dict": self.encode([list(pair) for pair in value.items()], place)}
        match value if isinstance(value, Record | Named) else self._describe(value, place):
            case Record(kind, fields):
                encoded = {
                    name: self.encode(own, f"{place}.{name}") for name, own in fields.items()
                }
                return {"record": [kind, encoded]}
            case Named(kind, name):
                return {kind: name}
        return self._numbers(value, place)

    def _numbers(self, value: Any, place: str) -> dict[str, Any]:
        if sparse.issparse(value):
            rows = sparse.csr_array(value)
            return {"csr": self.encode([rows.data, rows.indices, rows.indptr, rows.shape], place)}
        if isinstance(value, np.generic):
            return {"scalar": self.encode(np.asarray(value), place)}
        if not hasattr(value, "__array__"):
            raise ValueError(
                f"cannot save {place}: it holds a {type(value).__name__}. A file can hold this "
                "library's objects, arrays, numbers, text, and lists, tuples and dicts of those. "
                "For a model from another library, or a class of your own, use pickle."
            )
        array = np.asarray(value)
        if array.dtype.hasobject:
            return {"objects": [self.encode(array.ravel().tolist(), place), array.shape]}
        if id(array) not in self._positions:
            self._positions[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return {"array": self._positions[id(array)]}


def decode(node: Any, read_array: Callable[[int], np.ndarray]) -> Any:
    """The inverse of `Encoder.encode`, with a `Record` or `Named` in place of each object."""

    def value(node: Any) -> Any:
        if type(node) is list:
            return list(map(value, node))
        if type(node) is not dict:
            return node
        match list(node.items()):
            case [("record", [str(kind), dict(fields)])]:
                return Record(kind, {name: value(item) for name, item in fields.items()})
            case [("function" | "optimizer" as kind, str(name))]:
                return Named(kind, name)
            case [("tuple", list(items))]:
                return tuple(value(items))
            case [("range", [start, stop, step])]:
                return range(start, stop, step)
            case [("dict", list(pairs))]:
                return dict(value(pairs))
            case [("csr", parts)]:
                return _csr(*value(parts))
            case [("scalar", array)]:
                return value(array)[()]
            case [("array", int(position))]:
                return read_array(position)
            case [("objects", [items, shape])]:
                return np.fromiter(value(items), object).reshape(shape)
        raise ValueError(f"it is damaged: it holds an entry of unknown kind {list(node)[:2]}")

    return value(node)


def map_records(change: Callable[[Record | Named], Any], value: Any) -> Any:
    """`value` with `change` applied to each `Record` and `Named` in it, the innermost first."""
    if type(value) in PLAIN:
        return value
    if isinstance(value, Record):
        return change(Record(value.kind, map_records(change, value.fields), value.upgraded))
    if isinstance(value, Named):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)(map_records(change, item) for item in value)
    if type(value) is SimpleNamespace:
        return SimpleNamespace(**map_records(change, vars(value)))
    if type(value) is np.ndarray and value.dtype.hasobject:
        items = map_records(change, value.ravel().tolist())
        return np.fromiter(items, object, len(items)).reshape(value.shape)
    if type(value) is dict:
        return {key: map_records(change, item) for key, item in value.items()}
    return value


def check_fields(what: str, found: Any, required: Any, optional: Any = ()) -> None:
    """Raise an error unless the names `found` are all the `required` ones and some `optional`."""
    missing = [name for name in required if name not in found]
    unknown = [name for name in found if name not in required and name not in optional]
    if missing:
        also = f", and has the unknown {unknown}" if unknown else ""
        raise ValueError(f"it is damaged: its {what} lacks the fields {missing}{also}")
    if unknown:
        raise ValueError(
            f"its {what} has the unknown fields {unknown}. It is damaged, or was written by a "
            "newer wsal_jax: upgrade"
        )


def _csr(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, shape: Any) -> Any:
    matrix = sparse.csr_array((data, indices, indptr), shape)
    matrix.check_format()  # SciPy's kernels trust the indices
    return matrix
